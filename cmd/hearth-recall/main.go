// Command hearth-recall measures how well Hearth's own memory bank finds what was
// said. docs/recall.md gives the data's format and the method.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/alecthomas/kong"
	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/textfile"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/memorybank/builtin"
	"github.com/hearth/hearth/memorybank/embed"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/memstore"
)

type conversation struct {
	ID       string
	Sessions []struct {
		Timestamp int64
		Turns     []struct{ ID, Speaker, Text string }
	}
	Questions []struct {
		Question string
		Evidence []string
	}
}

type command struct {
	Data     *os.File `arg:"" help:"A JSON file of conversations and questions."`
	Embedder string   `placeholder:"NAME" help:"Add semantic ranking, as the server's flag does."`
}

func main() {
	var c command
	parsed := kong.Parse(&c, kong.Description("Print recall@10 of Hearth's own memory bank."))
	parsed.FatalIfErrorf(c.run(context.Background(), os.Stdout))
}

func (c command) run(ctx context.Context, out io.Writer) error {
	var conversations []conversation
	if err := json.NewDecoder(textfile.Reader(c.Data)).Decode(&conversations); err != nil {
		return fmt.Errorf("%s: %w", c.Data.Name(), err)
	}
	var options builtin.Options
	if c.Embedder != "" {
		embedder, err := embed.Open(ctx, c.Embedder)
		if err != nil {
			return err
		}
		options.Embedder = embedder
	}
	var all score
	for _, talk := range conversations {
		database := memstore.New()
		keeper := &memorybank.Keeper{
			Store: sessionstore.New(database, sessionstore.Options{}),
			Bank:  builtin.New(database, options),
		}
		result, err := talk.measure(ctx, keeper)
		if err != nil {
			return fmt.Errorf("conversation %q: %w", talk.ID, err)
		}
		fmt.Fprintf(out, "%s: %s\n", talk.ID, result)
		all.sum += result.sum
		all.questions += result.questions
	}
	if all.questions == 0 {
		return fmt.Errorf("%s has no question with evidence", c.Data.Name())
	}
	fmt.Fprintf(out, "recall@10: %s\n", all)
	return nil
}

// A score sums, over questions, the share of each question's evidence that a search found.
type score struct {
	sum       float64
	questions int
}

func (s score) String() string {
	return fmt.Sprintf("%.1f%% of %d questions", 100*s.sum/float64(max(s.questions, 1)), s.questions)
}

var user = sessionstore.User{App: "recall", ID: "user"}

func (c conversation) measure(ctx context.Context, keeper *memorybank.Keeper) (score, error) {
	if err := c.save(ctx, keeper); err != nil {
		return score{}, err
	}
	var total score
	for _, question := range c.Questions {
		found, err := keeper.Search(ctx, user, question.Question, 10)
		if err != nil {
			return score{}, err
		}
		for _, id := range question.Evidence {
			if slices.ContainsFunc(found, func(m memorybank.Memory) bool { return m.EventID == id }) {
				total.sum += 1 / float64(len(question.Evidence))
			}
		}
		if len(question.Evidence) > 0 {
			total.questions++
		}
	}
	return total, nil
}

// save sends each session along the path of a real session: into the store, and from there to the bank.
func (c conversation) save(ctx context.Context, keeper *memorybank.Keeper) error {
	for i, session := range c.Sessions {
		seed := sessionstore.Seed{}
		for _, turn := range session.Turns {
			seed.Events = append(seed.Events, &sessionstore.Event{
				ID:      turn.ID,
				Author:  turn.Speaker,
				Time:    time.Unix(session.Timestamp, 0),
				Content: genai.NewContentFromText(turn.Text, genai.RoleUser),
			})
		}
		key := sessionstore.Key{App: user.App, User: user.ID, ID: fmt.Sprint("session", i+1)}
		if _, err := keeper.Store.Create(ctx, key, seed); err != nil {
			return err
		}
		status, err := keeper.End(ctx, key)
		if err != nil {
			return err
		}
		if status != memorybank.Saved {
			return fmt.Errorf("%s was not saved", key.ID)
		}
	}
	return nil
}
