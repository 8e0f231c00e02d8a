//go:build !linux

package manager

func dropStartupPages() {}
