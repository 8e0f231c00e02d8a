package model

import (
	"errors"
	"strings"
)

type explained struct {
	error
	advice string
}

func (e explained) Unwrap() error { return e.error }

// Explained is for an error to which the usual advice for its reason does not apply. Conditions and events give these
// sentences instead, or none if the error says it all. They are no part of the error's text.
func Explained(err error, sentences ...string) error {
	if err == nil {
		return nil
	}
	return explained{err, strings.Join(sentences, ". ")}
}

// AdviceOf returns what Explained was given.
func AdviceOf(err error) (advice string, isExplained bool) {
	e, ok := errors.AsType[explained](err)
	return e.advice, ok
}
