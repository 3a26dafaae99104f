package main

// This file measures the build that a new user waits for.

import (
	"os"
	"path/filepath"
	"time"
)

func firstBuild(r *rig) ([]figure, error) {
	source, err := r.workshop.source(r.program)
	if err != nil {
		return nil, err
	}
	cpu, err := cpuOfAFirstBuild(source, "./cmd/hearth", r.workshop.dir)
	return []figure{{"CPU-minutes", cpu.Minutes()}}, err
}

// cpuOfAFirstBuild builds a program with an empty cache, and returns the CPU time of go and of all that it starts.
func cpuOfAFirstBuild(source, pkg, scratch string) (time.Duration, error) {
	dir, err := os.MkdirTemp(scratch, "build")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, "program")
	build := goBuild(source, "-o", binary, pkg)
	// Clear the variables that change the compiler's work, since a new user has not set them.
	build.Env = append(build.Env, "GOCACHE="+filepath.Join(dir, "cache"), "GOCACHEPROG=", "GOGC=", "GOMEMLIMIT=", "CGO_ENABLED=")
	if err := build.Run(); err != nil {
		return 0, err
	}
	if _, err := os.Stat(binary); err != nil {
		return 0, err
	}
	return build.ProcessState.UserTime() + build.ProcessState.SystemTime(), nil
}
