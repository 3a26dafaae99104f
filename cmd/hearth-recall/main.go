// Command hearth-recall measures how well Hearth's own memory bank finds what was
// said. docs/recall.md gives the data's format and the method.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/alecthomas/kong"
	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/provider/embedders"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/memorybank/builtin"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/memstore"
)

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
	conversations, err := readConversations(c.Data)
	if err != nil {
		return fmt.Errorf("%s: %w", c.Data.Name(), err)
	}
	var options builtin.Options
	if c.Embedder != "" {
		embedder, err := embedders.Open(ctx, c.Embedder)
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
		all.add(result)
	}
	fmt.Fprintf(out, "recall@10: %s\n", all)
	if all.outdatedLabels > 0 {
		fmt.Fprintf(out, "outdated: %.1f%% of %d results\n", percent(float64(all.outdated), all.results), all.results)
	}
	return nil
}

// A score is what the searches for some questions found.
type score struct {
	// sum adds up the share of each question's evidence that was found.
	sum       float64
	questions int
	// results counts the memories that were returned, and outdated those that no longer hold.
	results, outdated int
	// outdatedLabels counts the turns that the questions list as outdated, whether returned or not.
	outdatedLabels int
}

func (s *score) add(other score) {
	s.sum += other.sum
	s.questions += other.questions
	s.results += other.results
	s.outdated += other.outdated
	s.outdatedLabels += other.outdatedLabels
}

func (s score) String() string {
	return fmt.Sprintf("%.1f%% of %d questions", percent(s.sum, s.questions), s.questions)
}

func percent(part float64, whole int) float64 { return 100 * part / float64(max(whole, 1)) }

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
		total.add(question.grade(found))
	}
	return total, nil
}

// grade scores the results of one search. A question with no evidence does not count towards recall.
func (q question) grade(found []memorybank.Memory) score {
	result := score{results: len(found), outdatedLabels: len(q.Outdated)}
	returned := map[string]bool{}
	for _, memory := range found {
		returned[memory.EventID] = true
		if slices.Contains(q.Outdated, memory.EventID) {
			result.outdated++
		}
	}
	for _, group := range q.Evidence {
		if slices.ContainsFunc(group, func(id string) bool { return returned[id] }) {
			result.sum += 1 / float64(len(q.Evidence))
		}
	}
	if len(q.Evidence) > 0 {
		result.questions = 1
	}
	return result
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
				Content: genai.NewContentFromText(*turn.Text, genai.RoleUser),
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
