package workspace

import (
	"context"
	"os"
	"path"
	"slices"
	"strings"

	"agy-bridge/internal/text"
)

// conversionWarnings names the modified files that `git apply` would not write back as
// they are, because it writes a file as a checkout would.
func (s shadow) conversionWarnings(ctx context.Context, modified []string) (warnings []string) {
	const examined = 200 // More would not fit on a command line everywhere.
	if slices.ContainsFunc(modified, func(name string) bool { return path.Base(name) == ".gitattributes" }) {
		warnings = append(warnings,
			"a .gitattributes changed, so an undo may write a filtered file, as of LFS, in the form that git stores")
	}
	modified = modified[:min(len(modified), examined)]
	autocrlf, _ := s.output(ctx, "config", "--type=bool-or-str", "core.autocrlf") // It fails if that is not set.
	if autocrlf != "true" && !slices.ContainsFunc(modified,
		func(name string) bool { return startsWithCRLF(s.path(name)) }) || len(modified) == 0 {
		return warnings
	}
	// A failure only costs the warning.
	entries, _ := s.list(ctx, nil, append([]string{"ls-files", "-z", "--eol", "--"}, modified...)...)
	var converted []string
	for _, entry := range entries { // Each is "i/STORED w/WORKING attr/ATTRIBUTES\tNAME".
		endings, name, _ := strings.Cut(entry, "\t")
		getsCRLF := strings.Contains(endings, "eol=crlf") ||
			autocrlf == "true" && !strings.Contains(endings, "eol=lf") && !strings.Contains(endings, "-text")
		if strings.HasPrefix(endings, "i/lf") && getsCRLF != strings.Contains(endings, "w/crlf") {
			converted = append(converted, name)
		}
	}
	if converted != nil {
		warnings = append(warnings, "applying or undoing the patch gives these files the line endings of a "+
			"checkout, which they do not have now: "+text.List(converted))
	}
	return warnings
}

func startsWithCRLF(path string) bool {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	head := make([]byte, 4096)
	n, _ := file.Read(head)
	return strings.Contains(string(head[:n]), "\r\n")
}
