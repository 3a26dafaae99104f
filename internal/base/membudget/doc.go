// Package membudget keeps the large bodies and stored data that requests hold at once within an instance's memory.
//
// A request has an account, which travels in its context. With no account, nothing is charged and nothing waits.
// A large turn goes through these steps:
//
//	Arrive   for each piece of its body, charged once
//	Arrived  before the body is decoded, charged for the copies that decoding and storing make
//	Queue    when it joins the line for its session
//	Park     while it waits for its session, and then Resume
//	Lead     once it has the session
//	Claim    before stored data is read, charged like the body
//	Settle   when those copies are gone, and the turn only waits
//	Encode   for each request to a model
//
// A large read goes through these, for each batch of stored data:
//
//	Claim    before the batch is read
//	Sending  while it waits for its client, charged for what it still holds
//	Sent     when the batch is gone
package membudget
