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

// startFirestoreContainer starts the emulator in a container and returns its address.
// The reaper of testcontainers removes the container when this process ends.
func startFirestoreContainer(ctx context.Context) (string, error) {
	return startContainer(dockerConfigured(dockerSockets()), func() (string, error) {
		container, err := tcfirestore.Run(ctx, sdkImage)
		if err != nil {
			terminateErr := testcontainers.TerminateContainer(container)
			return "", errors.Join(err, terminateErr)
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

// dockerConfigured reports whether DOCKER_HOST is set or one of the sockets exists.
// It opens no connection, so on a machine with no Docker it returns at once and logs nothing.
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
