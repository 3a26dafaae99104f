// Command hearth-server is "hearth serve" and nothing else. It is the binary to
// deploy, since it links no emulator, stand-in or example.
package main

import (
	"github.com/hearth/hearth/internal/app/bundle"
	"github.com/hearth/hearth/server"
)

func main() { server.Main(bundle.Program()) }
