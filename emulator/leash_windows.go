package emulator

import (
	"errors"
	"io"
	"os/exec"
	"unsafe"

	"golang.org/x/sys/windows"
)

// startLeashed starts cmd, which dies when the returned leash is closed. The
// kernel closes the leash when this process ends, however that happens.
func startLeashed(cmd *exec.Cmd) (io.Closer, error) {
	handle, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	leash := job(handle)
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, leash.Close())
	}
	if err := leash.hold(cmd.Process.Pid); err != nil {
		killErr := cmd.Process.Kill()
		waitErr := cmd.Wait()
		closeErr := leash.Close()
		return nil, errors.Join(err, killErr, waitErr, closeErr)
	}
	return leash, nil
}

type job windows.Handle

func (j job) Close() error { return windows.CloseHandle(windows.Handle(j)) }

// hold puts a process in the job, so that closing the job kills the process.
func (j job) hold(pid int) error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	if _, err := windows.SetInformationJobObject(windows.Handle(j), windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits))); err != nil {
		return err
	}
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, uint32(pid))
	if err != nil {
		return err
	}
	assignErr := windows.AssignProcessToJobObject(windows.Handle(j), process)
	closeErr := windows.CloseHandle(process)
	return errors.Join(assignErr, closeErr)
}
