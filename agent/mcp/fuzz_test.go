package mcp

import (
	"bufio"
	"encoding/json"
	"io"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// Whatever JSON a server lists as a tool in a stream, the SDK can decode the page, and the tool beside it is kept.
func FuzzListings(f *testing.F) {
	f.Add(`{"name":"a","inputSchema":{},"annotations":{"readOnlyHint":"yes"},"icons":7}`)
	f.Add("[1,\n2]")
	f.Fuzz(func(t *testing.T, entry string) {
		if !json.Valid([]byte(entry)) {
			return
		}
		message := `{"id":1,"result":{"tools":[` + entry + `,{"name":"good"}]}}`
		stream := ": ping\n\ndata: " + strings.ReplaceAll(message, "\n", "\ndata: ") + "\n\n"
		sieved, err := io.ReadAll(&sievedBody{source: bufio.NewReader(strings.NewReader(stream)), next: nextEvent})
		if err != nil {
			t.Fatal(err)
		}
		var reply struct{ Result sdk.ListToolsResult }
		err = json.Unmarshal([]byte(strings.TrimPrefix(string(sieved), ": ping\n\ndata: ")), &reply)
		if tools := reply.Result.Tools; err != nil || len(tools) != 2 || tools[1].Name != "good" {
			t.Fatalf("the SDK gets %q: %v", sieved, err)
		}
	})
}
