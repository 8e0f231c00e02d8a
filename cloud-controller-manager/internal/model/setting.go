package model

import "slices"

// SettingKind says how a controller is given a Setting.
type SettingKind string

// The kinds. They are stored: never rename one.
const (
	Flag      SettingKind = "flag"
	Variable  SettingKind = "variable"
	ConfigKey SettingKind = "config"
)

// Setting is one value in a controller's set-up. It is stored as JSON: add fields, but never rename or reinterpret one.
type Setting struct {
	Kind  SettingKind `json:"kind"`
	Name  string      `json:"name"`
	Value string      `json:"value"`
}

// Label is its name as a user writes it.
func (s Setting) Label() string {
	if s.Kind == Flag {
		return "--" + s.Name
	}
	return s.Name
}

func (s Setting) String() string { return s.Label() + "=" + s.Value }

// Settings are in the order given. A flag can appear several times.
type Settings []Setting

// Where returns those that match.
func (s Settings) Where(match func(Setting) bool) Settings {
	return slices.DeleteFunc(slices.Clone(s), func(setting Setting) bool { return !match(setting) })
}

// Named returns all the values of one setting.
func (s Settings) Named(kind SettingKind, name string) Settings {
	return s.Where(func(setting Setting) bool { return setting.Kind == kind && setting.Name == name })
}

// Value returns the last value of a setting, or "".
func (s Settings) Value(kind SettingKind, name string) (value string) {
	for _, setting := range s.Named(kind, name) {
		value = setting.Value
	}
	return value
}
