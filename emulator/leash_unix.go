//go:build unix

package emulator

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// leashScript starts a watcher in the background, and then replaces itself with the command.
// When the pipe on descriptor 3 closes, the watcher kills its own process group, and no other.
const leashScript = `(read -r _ <&3; kill -s KILL 0) >/dev/null 2>&1 & exec "$@" 3<&-`

// startLeashed starts cmd, which dies when the returned leash is closed. The
// kernel closes the leash when this process ends, however that happens.
func startLeashed(cmd *exec.Cmd) (io.Closer, error) {
	watched, leash, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer watched.Close()
	cmd.Path = "/bin/sh"
	cmd.Args = append([]string{"sh", "-c", leashScript, "sh"}, cmd.Args...)
	cmd.ExtraFiles = []*os.File{watched}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, leash.Close())
	}
	return leash, nil
}
