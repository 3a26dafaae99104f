// Package runs starts the turns that nobody waits for, and sends the news of them.
package runs
