package main

import (
	"os"

	"golang.org/x/sys/unix"
)

// evict drops a binary from the kernel's file cache, so that the next process reads it from the disk.
//
// The kernel caches a file in pieces whose size depends on how it was written, and maps whole pieces.
// So a binary that was just linked or copied has many more resident pages than the same one on a new instance.
func evict(binary string) error {
	file, err := os.Open(binary)
	if err != nil {
		return err
	}
	defer file.Close()
	// The kernel keeps any page that is not on the disk yet.
	if err := file.Sync(); err != nil {
		return err
	}
	return unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)
}
