package main

import (
	"fmt"
	"net/http"
)

type userCommand struct {
	Export userExport `cmd:"" help:"Print the user's state, sessions and memories as JSON."`
	Erase  userErase  `cmd:"" help:"Remove the user's state, sessions and memories, for good."`
}

type userExport struct {
	remote
}

func (c *userExport) Run() error { return c.download("/export") }

type userErase struct {
	remote
	Yes bool `env:"-" help:"Confirm it. There is no way back."`
}

func (c *userErase) Run() error {
	if !c.Yes {
		return fmt.Errorf("this erases the user %q for good; add --yes to go ahead", c.User)
	}
	var outcome struct{ Erased bool }
	if err := c.callForUser(http.MethodDelete, "", nil, &outcome); err != nil {
		return err
	}
	if outcome.Erased {
		fmt.Println("Erased.")
	} else {
		fmt.Println("The erase is recorded, and the next sweep will finish it.")
	}
	return nil
}
