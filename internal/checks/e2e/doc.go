// Package e2e tests Hearth's real binaries, as separate processes on Google's emulators.
package e2e
