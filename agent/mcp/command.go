package mcp

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// exitGrace is how long a command has to exit: once after its input is closed, and again after SIGTERM.
const exitGrace = 5 * time.Second

// A commandTransport starts a server as a subprocess. The SDK's transport is not used, because it disconnects
// at the first line of output that is not a message, and many servers print a greeting or a log there.
type commandTransport struct{ config Config }

func (t commandTransport) Connect(ctx context.Context) (sdk.Connection, error) {
	// The process outlives the turn that starts it.
	life, terminate := context.WithCancel(context.WithoutCancel(ctx))
	command := newCommand(life, t.config)
	input, output, err := start(command)
	if err != nil {
		terminate()
		return nil, err
	}
	lines := bufio.NewScanner(output)
	lines.Buffer(nil, maxMessageBytes)
	pipes := sdk.IOTransport{
		Reader:        io.NopCloser(&commandOutput{lines: lines}), // Waiting for the command closes it.
		Writer:        commandInput{WriteCloser: input, command: command, terminate: terminate},
		MaxLineLength: maxMessageBytes,
	}
	return pipes.Connect(ctx)
}

// newCommand returns a command that is terminated when life ends.
func newCommand(life context.Context, config Config) *exec.Cmd {
	command := exec.CommandContext(life, config.Command[0], config.Command[1:]...)
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	command.WaitDelay = exitGrace
	command.Dir = config.Dir
	command.Stderr = os.Stderr
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME")}
	for name, value := range config.Env {
		command.Env = append(command.Env, name+"="+value)
	}
	return command
}

func start(command *exec.Cmd) (io.WriteCloser, io.Reader, error) {
	input, err := command.StdinPipe()
	if err != nil {
		return nil, nil, err
	}
	output, err := command.StdoutPipe()
	if err != nil {
		return nil, nil, err
	}
	if err := command.Start(); err != nil {
		return nil, nil, err
	}
	return input, output, nil
}

// A commandInput ends its command when it is closed.
type commandInput struct {
	io.WriteCloser
	command   *exec.Cmd
	terminate context.CancelFunc
}

func (in commandInput) Close() error {
	defer in.terminate()
	_ = in.WriteCloser.Close() // A command that misses this gets the signal.
	graceTimer := time.AfterFunc(exitGrace, in.terminate)
	defer graceTimer.Stop()
	return in.command.Wait()
}

// A commandOutput reads a command's messages. It copies the command's other lines to standard error.
type commandOutput struct {
	lines *bufio.Scanner
	ready bytes.Buffer
}

func (out *commandOutput) Read(p []byte) (int, error) {
	for out.ready.Len() == 0 {
		more := out.lines.Scan()
		if !more {
			if err := out.lines.Err(); err != nil {
				return 0, err
			}
			return 0, io.EOF
		}
		line := bytes.TrimSpace(out.lines.Bytes())
		if isMessage(line) {
			out.ready.Write(line)
			out.ready.WriteByte('\n')
		} else {
			fmt.Fprintln(os.Stderr, out.lines.Text())
		}
	}
	return out.ready.Read(p)
}

func isMessage(line []byte) bool {
	return bytes.Contains(line, []byte(`"jsonrpc"`)) && json.Valid(line)
}
