package devserver

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/joho/godotenv"

	"github.com/hearth/hearth/internal/textfile"
)

// loadDotEnv sets the variables in a file that are not set already.
func loadDotEnv(path string) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	variables, err := godotenv.Parse(textfile.Reader(file))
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
