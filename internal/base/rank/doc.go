// Package rank orders a user's remembered messages by how well they answer a query, with no model.
//
// An [Index] covers one batch of messages. A [Search] takes what its query needs
// from each index in turn, and then ranks as if they had been one.
package rank
