package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/sessionstore"
)

// remote holds the flags of every command that calls a server.
type remote struct {
	URL   string `default:"http://127.0.0.1:8080" help:"The server."`
	Token string `help:"A bearer token for the server."`
	App   string `help:"The app. Default: the server's only one."`
	User  string `default:"user" help:"The user's id."`
}

func (r remote) client() client.Client { return client.Client{URL: r.URL, Token: r.Token} }

func (r remote) listApps(ctx context.Context) ([]string, error) {
	var apps []string
	if err := r.client().Call(ctx, http.MethodGet, "/list-apps", nil, &apps); err != nil {
		return nil, err
	}
	return apps, nil
}

// user returns the user that the flags name. Without --app, it uses the server's only app.
func (r remote) user(ctx context.Context) (sessionstore.User, error) {
	if r.App == "" {
		apps, err := r.listApps(ctx)
		if err != nil {
			return sessionstore.User{}, err
		}
		if len(apps) != 1 {
			return sessionstore.User{}, fmt.Errorf("choose an app with --app: %s", strings.Join(apps, ", "))
		}
		r.App = apps[0]
	}
	user := sessionstore.User{App: r.App, ID: r.User}
	if err := user.Validate(); err != nil {
		return sessionstore.User{}, err
	}
	return user, nil
}

// callForUser calls one of the user's routes.
func (r remote) callForUser(method, path string, body, result any) error {
	ctx := context.Background()
	user, err := r.user(ctx)
	if err != nil {
		return err
	}
	return r.client().Call(ctx, method, client.UserPath(user)+path, body, result)
}

// download streams the response of one of the user's routes to standard output.
func (r remote) download(path string) error {
	ctx := context.Background()
	user, err := r.user(ctx)
	if err != nil {
		return err
	}
	response, err := r.client().Send(ctx, http.MethodGet, client.UserPath(user)+path, nil, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if _, err := io.Copy(os.Stdout, response.Body); err != nil {
		return fmt.Errorf("the export is incomplete: %w", err)
	}
	fmt.Println()
	return nil
}

func printJSON(out io.Writer, v any) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
}
