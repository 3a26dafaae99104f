// Package terraform gives Go code the files that describe a deployment.
package terraform

import _ "embed" // for go:embed

// FirestoreIndexes is firestore.indexes.json: the index settings that Hearth's
// queries need, in Firebase's format.
//
//go:embed firestore.indexes.json
var FirestoreIndexes string
