package devserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/hearth/hearth/emulator"
	standin "github.com/hearth/hearth/emulator/cloudtasks"
	"github.com/hearth/hearth/runs"
	"github.com/hearth/hearth/runs/cloudtasks"
	"github.com/hearth/hearth/sessionstore/backend"
)

// localProject is the project of the emulators and the stand-ins.
const localProject = "demo-hearth"

// chooseStore selects the local cloud, the store in --store, or a SQLite file by default.
func (c *command) chooseStore(ctx context.Context, w *workbench) error {
	switch {
	case c.Emulator && c.Store != "":
		return errors.New("--emulator chooses the store; leave out --store (HEARTH_STORE)")
	case c.Emulator:
		return c.startCloud(ctx, w)
	case c.Faults.inStore():
		return errors.New("the --fault-store flags need --emulator")
	case c.Store == "":
		w.settings.Store = "sqlite:.hearth/dev.db"
		w.banner = append(w.banner, "Store: SQLite, in .hearth/dev.db")
	default:
		scheme, _, _ := strings.Cut(c.Store, ":")
		w.banner = append(w.banner, "Store: "+scheme)
	}
	return nil
}

// startCloud starts Google's emulators and the stand-ins, and points the program at them.
func (c *command) startCloud(ctx context.Context, w *workbench) error {
	fmt.Println("Starting the local cloud…")
	cloud, err := emulator.Start(ctx, emulator.Options{Project: localProject, Logger: w.program.Logger})
	if err != nil {
		return err
	}
	w.closers = append(w.closers, cloud.Close)
	w.settings.Store = cloud.StoreURL()
	if err := c.startTopic(ctx, w, cloud); err != nil {
		return err
	}
	if err := c.startQueue(w); err != nil {
		return err
	}
	if _, err := startVertexStandIn(w); err != nil {
		return err
	}
	if cloud.Proxy == nil {
		if c.Faults.inStore() {
			return errors.New("the --fault-store flags need Google's Firestore emulator, which was not found")
		}
		w.banner = append(w.banner, "Store: in memory, because Google's Firestore emulator was not found")
		return nil
	}
	c.Faults.injectInStore(cloud.Proxy)
	w.program.Stores["firestore"] = func(context.Context, string) (backend.Backend, error) { return cloud.Backend(), nil }
	w.banner = append(w.banner, fmt.Sprintf("Store: Google's Firestore emulator (%s), project %s, at %s",
		cloud.Source, cloud.Project, cloud.Proxy.Addr()))
	return nil
}

// startTopic makes a topic whose subscription pushes to this server.
// Without the Pub/Sub emulator there is no topic, and a session is saved within the request that ends it.
func (c *command) startTopic(ctx context.Context, w *workbench, cloud *emulator.Cloud) error {
	if c.Topic != "" {
		return errors.New("--emulator makes its own topic; leave out --topic (HEARTH_TOPIC)")
	}
	topic, err := cloud.Topic(ctx, emulator.Subscription{PushURL: w.url + "/tasks/save-memory"})
	if errors.Is(err, emulator.ErrNoEmulator) && os.Getenv("HEARTH_REQUIRE_EMULATORS") != "1" {
		w.banner = append(w.banner, "Saves: within the request, because Google's Pub/Sub emulator was not found")
		return nil
	}
	if err != nil {
		return err
	}
	w.settings.Topic = topic
	w.program.Publisher = cloud.Publisher
	w.banner = append(w.banner, "Saves: pushed by Google's Pub/Sub emulator")
	return nil
}

// startQueue starts the stand-in for Cloud Tasks, with a queue that calls this server.
func (c *command) startQueue(w *workbench) error {
	if c.Queue != "" || c.WorkerURL != "" || c.WorkerAccount != "" {
		return errors.New("--emulator makes its own queue; leave out --queue, --worker-url and --worker-account")
	}
	if c.signsIn(w.program) || c.Role == "api" {
		w.banner = append(w.banner, "Runs: on timers, because a queue may not call this server")
		return nil
	}
	const queue = "projects/" + localProject + "/locations/us-central1/queues/runs"
	tasks, err := standin.Start(queue)
	if err != nil {
		return err
	}
	w.closers = append(w.closers, tasks.Close)
	w.settings.Queue = queue
	w.settings.WorkerURL = w.url
	w.program.Queue = func(_ context.Context, config runs.QueueConfig) (runs.Queue, error) {
		return cloudtasks.New(cloudtasks.Config{QueueConfig: config, EmulatorHost: tasks.Addr()})
	}
	w.banner = append(w.banner, "Runs: woken by the stand-in for Cloud Tasks")
	return nil
}
