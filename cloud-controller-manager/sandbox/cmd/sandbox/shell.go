package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// writeEnvironment writes a file for the shell that points kubectl and fairlead at the sandbox.
func (w *world) writeEnvironment() (string, error) {
	path := shellWord(filepath.Join(w.root, "bin") + ":" + w.toolDir())
	script := "export PATH=" + path + ":\"$PATH\"\nexport KUBECONFIG=" + shellWord(w.cluster.Plane.Kubeconfig) + "\n"
	for _, variable := range w.cluster.Settings.Env {
		script += "export " + shellWord(variable) + "\n"
	}
	file := filepath.Join(w.dir, "env")
	return file, os.WriteFile(file, []byte(script), 0o600)
}

// cloudFlags are those of the controller that its commands take too.
func (w *world) cloudFlags() string {
	var flags []string
	for _, arg := range w.cluster.Settings.Args {
		if strings.HasPrefix(arg, "--cloud-") {
			flags = append(flags, shellWord(arg))
		}
	}
	return strings.Join(flags, " ")
}

var plainWord = regexp.MustCompile(`^[\w./:=-]+$`)

func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
