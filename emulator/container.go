package emulator

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/testcontainers/testcontainers-go"
	tcfirestore "github.com/testcontainers/testcontainers-go/modules/gcloud/firestore"
)

const sdkImage = "gcr.io/google.com/cloudsdktool/google-cloud-cli:528.0.0-emulators"

// startFirestoreContainer leaves removing the container to testcontainers'
// reaper, which does so when this process ends.
func startFirestoreContainer(ctx context.Context) (string, error) {
	return startContainer(dockerConfigured(dockerSockets()), func() (string, error) {
		container, err := tcfirestore.Run(ctx, sdkImage)
		if err != nil {
			return "", errors.Join(err, testcontainers.TerminateContainer(container))
		}
		return container.URI(), nil
	})
}

func startContainer(haveDocker bool, run func() (string, error)) (addr string, err error) {
	if !haveDocker {
		return "", errors.New("no Docker engine was found")
	}
	// testcontainers panics when the engine does not answer.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the Docker engine did not answer: %v", cause)
		}
	}()
	return run()
}

// dockerConfigured connects to nothing, so a machine with no Docker learns that
// at once and in silence.
func dockerConfigured(sockets []string) bool {
	return os.Getenv("DOCKER_HOST") != "" || slices.ContainsFunc(sockets, func(path string) bool {
		_, err := os.Stat(path)
		return err == nil
	})
}

func dockerSockets() []string {
	home, _ := os.UserHomeDir() // with none, those paths match nothing
	return []string{
		"/var/run/docker.sock",
		`\\.\pipe\docker_engine`,
		filepath.Join(os.Getenv("XDG_RUNTIME_DIR"), "docker.sock"),
		filepath.Join(home, ".docker", "run", "docker.sock"),
		filepath.Join(home, ".docker", "desktop", "docker.sock"),
	}
}
