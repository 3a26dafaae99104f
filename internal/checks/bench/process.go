package main

// This file starts and stops a server's process, and reads its use of CPU and memory.

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// A server is a process of the rig's program.
type server struct {
	*rig
	cmd     *exec.Cmd
	url     string
	started time.Time
	output  bytes.Buffer
}

// start returns a new server as soon as it accepts a connection. The rig stops it in the end.
// ADK's server ignores the flags that peer/flags.py does not name.
func (r *rig) start(flags ...string) (*server, error) {
	command, err := r.workshop.command(r.program)
	if err != nil {
		return nil, err
	}
	addr, err := freeAddr()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(command[0], slices.Concat(command[1:], flags)...)
	own := []string{"HEARTH_ADDR=" + addr, "HOME=" + r.workshop.dir, "GOOGLE_CLOUD_PROJECT=" + r.cloud.Project}
	cmd.Env = slices.Concat(r.cloud.Env(), own, r.env)
	s := &server{rig: r, cmd: cmd, url: "http://" + addr, started: time.Now()}
	cmd.Stdout, cmd.Stderr = &s.output, &s.output
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	r.servers = append(r.servers, s)
	return s, awaitListener(addr)
}

// startWarm returns a new server that has answered a few turns.
func (r *rig) startWarm(flags ...string) (*server, error) {
	s, err := r.start(flags...)
	if err != nil {
		return nil, err
	}
	return s, s.warmUp()
}

func (s *server) warmUp() error { return s.crowd(1, "note", 3) }

func freeAddr() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

func awaitListener(addr string) error {
	deadline := time.Now().Add(time.Minute)
	for time.Now().Before(deadline) {
		connection, err := net.Dial("tcp", addr)
		if err == nil {
			return connection.Close()
		}
		time.Sleep(time.Millisecond)
	}
	return errors.New("the server does not listen")
}

// stop ends the process. It does nothing to one that has been stopped.
func (s *server) stop() {
	_ = s.cmd.Process.Signal(os.Interrupt)
	_ = s.cmd.Wait()
}

// cpu returns the process's time so far, in milliseconds.
func (s *server) cpu() (float64, error) {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", s.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	var user, system float64
	// Count fields from the end of the command's name, which may hold spaces. These two are utime and stime.
	fields := strings.Fields(string(data[bytes.LastIndexByte(data, ')'):]))
	_, err = fmt.Sscan(fields[12]+" "+fields[13], &user, &system)
	const millisecondsPerTick = 10
	return (user + system) * millisecondsPerTick, err
}

// memory returns a line of the process's status, in MiB.
func (s *server) memory(line string) (kib float64, err error) {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(data), line+":")
	_, err = fmt.Sscan(rest, &kib)
	return kib / 1024, err
}
