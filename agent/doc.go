// Package agent runs agents, one turn at a time, against a session store.
//
// An [LLM] is a model with an instruction and tools. A [Runner] gives it a
// user's message and yields the events that follow, each after it is committed.
// Nothing is kept between turns but what is in the store, so any process can run
// any turn, or finish one that another began.
package agent
