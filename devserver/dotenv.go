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
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	data, err = textfile.Decode(data)
	if err != nil {
		return err
	}
	// End every line with LF. The parser does not end a line at a lone CR, so a comment would swallow the lines after it.
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	variables, err := godotenv.Unmarshal(text)
	if err != nil {
		// Cut off the part of the error that quotes the file, which may hold keys.
		cause, _, _ := strings.Cut(err.Error(), " near ")
		cause, _, _ = strings.Cut(cause, " value ")
		return fmt.Errorf("%s: %s; write each line as NAME=value", path, cause)
	}
	for name, value := range variables {
		if _, set := os.LookupEnv(name); set {
			continue
		}
		if err := os.Setenv(name, value); err != nil {
			return fmt.Errorf("%s: a line has no NAME=; write each line as NAME=value", path)
		}
	}
	return nil
}
