// Package eval runs ADK's eval sets against an app, and reports on them. It is "hearth eval" and package evaltest.
//
// A case goes through these files:
//
//  1. select.go reads the files that the options name, and plan.go checks all that it can before any case runs.
//     recordings.go finds the recordings of a replay, and later keeps those of a live run.
//  2. local.go gives the case a store of its own in this process. remote.go gives it a throwaway user on a server.
//  3. dialogue.go sends the turns. answers.go points their approvals and results at the calls that are open.
//  4. scoring.go scores each turn and the run, and verdict.go makes one verdict of several runs.
//  5. report.go words the failures and the table. junit.go and adk_result.go write the files.
//
// Below it, evalset has the files, score the comparisons, judge the models that score and that play
// the user, tape the recordings, and secret what is kept out of those.
package eval
