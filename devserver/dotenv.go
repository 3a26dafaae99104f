package devserver

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/joho/godotenv"

	"github.com/hearth/hearth/internal/base/textfile"
)

// loadDotEnv sets the variables in a file that are not set already.
func loadDotEnv(path string) error {
	data, err := os.ReadFile(path)
	if err == nil {
		data, err = textfile.Decode(data)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	// The parser would take lines that end in a lone CR for one, and so for one comment.
	variables, err := godotenv.Unmarshal(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)))
	if err != nil {
		// The parser quotes the rest of the file, which may hold keys.
		cause, _, _ := strings.Cut(err.Error(), " near ")
		cause, _, _ = strings.Cut(cause, " value ")
		return fmt.Errorf("%s: %s; write each line as NAME=value", path, cause)
	}
	for name, value := range variables {
		if _, set := os.LookupEnv(name); !set {
			if err := os.Setenv(name, value); err != nil {
				return fmt.Errorf("%s: a line has no NAME=; write each line as NAME=value", path)
			}
		}
	}
	return nil
}
