package agent_test

import (
	"strings"
	"testing"
	"time"
)

// filled runs a turn, and returns the instruction that the model got, without its opening line.
func (r *rig) filled(template string, sets ...any) string {
	r.Helper()
	r.bot.Instruction = template
	request := ask("hello", sets...)
	request.IdempotencyKey = ""
	r.run(request)
	return strings.TrimPrefix(r.lastRequest().Instruction, "You are the agent \"bot\".\n\n")
}

func TestWhoComesFromTheRequestAndNotFromState(t *testing.T) {
	inBubble(t, func(r *rig) {
		got := r.filled("{$app} {$user} { $session? } {user} {$today}", "$user", "eve", "user", "bo", "$today", "never")
		r.equal("the instruction", got, "shop u1 s1 bo 2000-01-01")
	})
}

func TestOtherDollarSignsStayText(t *testing.T) {
	inBubble(t, func(r *rig) {
		const text = `{$foo} {{$foo}} {$username} {$user.name} {$user->id} ${HOME} ${user} $user {"$now": 1}`
		r.equal("the instruction", r.filled(text, "$foo", "set"), text)
		r.equal("the escape", r.filled("{{$user}}"), "{$user}")
	})
}

func TestWhenIsInTheUsersZoneOrElseUTC(t *testing.T) {
	const inUTC = "2000-01-01 2000-01-01T01:00:00Z"
	inBubble(t, func(r *rig) {
		time.Sleep(time.Hour)
		r.equal("with no zone", r.filled("{$today} {$now}"), inUTC)
		for _, c := range []struct {
			zone any
			want string
		}{
			{"America/Lima", "1999-12-31 1999-12-31T20:00:00-05:00"},
			{" Asia/Kolkata\n", "2000-01-01 2000-01-01T06:30:00+05:30"},
			{"Mars/Olympus", inUTC},
			{"Local", inUTC},
			{"", inUTC},
			{3, inUTC},
			{map[string]any{"name": "Asia/Tokyo"}, inUTC},
		} {
			r.equal("in "+toJSON(c.zone), r.filled("{$today} {$now}", "user:time_zone", c.zone), c.want)
		}
	})
}
