// Package rank orders a user's remembered messages by how well they answer a query, with no model.
package rank
