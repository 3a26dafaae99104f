package history

import (
	"math"
	"math/bits"
	"slices"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/core/abridge"
	"github.com/hearth/hearth/sessionstore"
)

// This file makes a history that has met a limit lose its oldest turns, or their files, several at a time.
// A provider caches the start of a request, and a history that slid by one turn would have a new start every time.

const (
	// fewTurns is how many turns a step always leaves. With fewer, the cache saves too little to be worth a turn.
	fewTurns = 4
	// anyStep puts no bound on a step but that of stepStart itself.
	anyStep = math.MaxInt
	// largeFileBytes is the size from which a file counts as one of those that fill the window.
	largeFileBytes = 32 << 10
	// largeWindowBytes is the size from which a window of few events may be full. The store's least bound is 512 KiB.
	largeWindowBytes = 128 << 10
)

// stepStart is given the turns that a limit has room for, and returns the index of the first to show.
//
// Among the older half, it picks the turn that holds the roundest seq: the multiple of the highest power of two.
// That turn stays the first until the limit pushes it out, or a rounder one enters the older half. Only seqs decide,
// so all instances agree and nothing is stored. Powers above maxEvents count as no rounder, which keeps more turns.
func stepStart(turns [][]*sessionstore.Event, maxEvents int) int {
	lastChoice := min(len(turns)/2, len(turns)-fewTurns)
	maxRoundness := bits.Len(uint(maxEvents))
	start, best := 0, 0
	for i := 0; i <= lastChoice; i++ {
		round := roundness(turns[i][0].Seq, turns[i+1][0].Seq)
		round = min(round, maxRoundness)
		if round > best {
			start, best = i, round
		}
	}
	return start
}

// roundness returns the bit length of the highest power of two with a multiple from one seq up to, but not including, another.
// From 61 up to 66 that power is 64, and the result is 7.
func roundness(from, to int64) int { return bits.Len64(uint64((from - 1) ^ (to - 1))) }

// InSteps returns the view with its oldest turns left out up to a step. It is for a window
// that has lost earlier turns for good, and that holds at most windowEvents events.
func (v View) InSteps(windowEvents int) View {
	if v.hasRoom(windowEvents) {
		return v
	}
	turns := turnsOf(v.earlier)
	start := stepStart(turns, windowEvents/2)
	v.earlier = slices.Concat(turns[start:]...)
	return v
}

// hasRoom reports whether the window is far from full, as it is after it has lost one very long turn.
func (v View) hasRoom(windowEvents int) bool {
	if len(v.earlier) == 0 {
		return true
	}
	fewEvents := v.message.Seq-v.earlier[0].Seq < int64(windowEvents/2)
	return fewEvents && v.sizeOfEarlierTurn(v.earlier, renderOptions{earlierBytes: unlimited}) < largeWindowBytes
}

// filesBeforeStep returns the earlier events whose large files are left out, although the window may have their bytes.
// The window has room for the newest files only, so each new file would otherwise turn one old file into a placeholder.
func (v View) filesBeforeStep() []*sessionstore.Event {
	hasNoLargeFile := func(event *sessionstore.Event) bool { return largeFilesSize(event) == 0 }
	withFiles := slices.DeleteFunc(slices.Clone(v.earlier), hasNoLargeFile)

	// Go back to the newest event that the window had no room for.
	firstWhole := len(withFiles)
	wholeBytes := 0
	for firstWhole > 0 && !lacksFileBytes(withFiles[firstWhole-1]) {
		firstWhole--
		wholeBytes += largeFilesSize(withFiles[firstWhole])
	}
	if firstWhole == 0 {
		return nil
	}
	// A file that is left out for its own size does not show that the window is full.
	isOutsize := largeFilesSize(withFiles[firstWhole-1]) > wholeBytes/fewTurns
	if isOutsize {
		return nil
	}

	whole := slices.Collect(slices.Chunk(withFiles[firstWhole:], 1))
	return withFiles[:firstWhole+stepStart(whole, anyStep)]
}

// largeFilesSize adds up an event's large files, whether or not the window has their bytes.
func largeFilesSize(event *sessionstore.Event) int {
	total := 0
	for _, part := range event.Content.Parts {
		if isLargeFile(part) {
			total += abridge.FileSize(part)
		}
	}
	return total
}

func isLargeFile(part *genai.Part) bool {
	return part.InlineData != nil && abridge.FileSize(part) >= largeFileBytes
}
