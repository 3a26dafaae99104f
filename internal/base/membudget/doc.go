// Package membudget keeps large requests from running an instance out of memory.
//
// It allocates nothing and measures nothing. Each request reports how many bytes it is about to
// hold, and the package makes it wait if too much is held already. A request that waits for
// 30 seconds fails with [ErrFull]. Small requests never wait, since [FreeBytes] are not charged.
//
// # The scheme
//
// A server has one [Pool], and each request has an account there, which travels in its context.
// With no account in the context, nothing is charged and nothing waits. The code uses these words:
//
//	holdings   the bytes that a request has reported, each counted once
//	cost       the memory that they take, with the copies that the request's current step makes
//	room       the memory that the costs are charged to: five eighths of GOMEMLIMIT
//	lobby      another tenth of GOMEMLIMIT, for bodies that are still arriving
//	share      the most that one user may have: half of the room, and half of the lobby
//	overdraft  the right to hold more than is charged, which one account at a time has
//
// The overdraft lets a request run that is larger than a share. It also prevents a deadlock: when
// all the requests that hold room need more, one of them gets the overdraft, finishes and frees its room.
//
// # An example
//
// With a limit of 400 MiB the room is 250 MiB. New requests may fill 218 MiB of it, and those of
// one user 109. A user sends a message of 2 MiB, which is 1.75 MiB more than is free:
//
//	Arrive(ctx, ...)     up to 1.75 MiB of the lobby, as the body comes in
//	Arrived(ctx, 2<<20)  10.5 MiB of the room: six copies, to decode and store it
//	Settle(ctx)          3.5 MiB: two copies, while the model answers
//	release()            nothing
//
// Suppose the user sends eleven such messages at once. Ten fit the share, and the eleventh waits
// in Arrived until one of them settles. Other users' requests go ahead meanwhile.
//
// # The calls
//
// A turn makes these calls, roughly in this order:
//
//	Arrive   for each piece of its body
//	Arrived  before it decodes the body
//	Queue    when it joins the line for its session
//	Park     while it waits for the session, and then Resume
//	Lead     once it has the session
//	Claim    before each read of stored data, including those ahead of Lead
//	Settle   when it has finished decoding and storing
//	Encode   for each request to a model
//
// A read makes these calls for each batch of stored data:
//
//	Claim    before it reads the batch
//	Sending  before it waits for its client
//	Sent     when the batch is gone
//
// request.go has these calls, pool.go keeps the accounts, and admit.go decides which waiting request goes next.
package membudget
