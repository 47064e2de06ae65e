package confine

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agy-bridge/internal/paths"
	"agy-bridge/internal/text"
)

// Folders on PATH are not enough: with only its bin in view, pyenv's Python runs as the system's.

// inHome are where version managers and package caches keep their files. None holds a sign-in.
var inHome = strings.Fields(`
	.asdf .local/share/mise .nix-profile .sdkman .tool-versions
	sdk
	.pyenv .virtualenvs .local/pipx .local/share/pipx .local/share/uv/python .local/share/uv/tools
	.local/share/virtualenvs .cache/pypoetry/virtualenvs .rye/py .pixi/envs .conda/envs .python-version
	.nvm .volta .fnm .local/share/fnm .nodenv .bun .cache/deno .cache/node/corepack .npm/_cacache .npm/_npx
	.local/share/pnpm .pnpm-store .yarn/berry/cache .cache/yarn .cache/ms-playwright .cache/Cypress .cache/puppeteer
	.rustup
	.m2/repository .m2/wrapper .gradle/caches .gradle/wrapper .gradle/jdks .ivy2/cache .cache/coursier .jdks
	.rbenv .rvm .gem/ruby .local/share/gem/ruby
	.nuget/packages .ghcup .cabal/packages .cabal/store .opam .pub-cache/hosted
	Library/pnpm Library/Python Library/Java Library/Caches/Yarn Library/Caches/ms-playwright`)

// inVariables name such folders, wherever they are.
var inVariables = strings.Fields(`ASDF_DATA_DIR MISE_DATA_DIR SDKMAN_DIR PYENV_ROOT VIRTUAL_ENV CONDA_PREFIX NVM_DIR
	VOLTA_HOME FNM_DIR PNPM_HOME RUSTUP_HOME JAVA_HOME RBENV_ROOT GEM_HOME DOTNET_ROOT ANDROID_HOME`)

// signIn matches a settings file that holds a secret.
var signIn = text.Pattern(`(?i)token|password|secret|://[^/\s]+@`)

// toolchains lists what builds and tests need to read. The paths need not exist. It looks
// into no folder that isAgents picks.
func toolchains(home string, isAgents func(string) bool) (all []string) {
	for _, name := range inHome {
		all = append(all, filepath.Join(home, name))
	}
	for _, name := range inVariables {
		all = append(all, os.Getenv(name))
	}
	all = append(all, paths.GoSetting("GOROOT"), paths.GoSetting("GOMODCACHE"))
	for _, dir := range append(filepath.SplitList(paths.GoSetting("GOPATH")), filepath.Join(home, "go")) {
		all = append(all, filepath.Join(dir, "pkg", "mod"), filepath.Join(dir, "pkg", "sumdb"))
	}
	cargo := os.Getenv("CARGO_HOME")
	if cargo == "" {
		cargo = filepath.Join(home, ".cargo")
	}
	all = append(all, filepath.Join(cargo, "bin"), filepath.Join(cargo, "registry"), filepath.Join(cargo, "git"))

	// These can name a mirror or a version, and a tool then finds its files only if it reads them.
	for _, file := range []string{
		paths.GoSettingsFile(), filepath.Join(cargo, "config.toml"), filepath.Join(cargo, "config"),
		filepath.Join(home, ".m2", "settings.xml"), filepath.Join(home, ".config", "mise", "config.toml"),
	} {
		if content, err := text.ReadFile(file, 1<<20); err == nil && !signIn().Match(content) {
			all = append(all, file)
		}
	}

	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if filepath.IsAbs(dir) && !isAgents(dir) {
			all = slices.Concat(all, []string{dir}, installation(dir, home), linkedPrograms(dir, home))
		}
	}
	return slices.DeleteFunc(all, func(path string) bool { return !filepath.IsAbs(path) })
}

// packagesAbove lists where Node looks for packages above some folders, as from a worktree inside its repository.
func packagesAbove(dirs []string) (all []string) {
	for _, dir := range dirs {
		for _, above := range paths.Ancestors(filepath.Clean(dir))[1:] {
			if packages := filepath.Join(above, "node_modules"); paths.Resolve(packages) == packages {
				all = append(all, packages)
			}
		}
	}
	return all
}

// installation lists what belongs with a folder of programs.
func installation(bin, home string) (all []string) {
	root := filepath.Dir(filepath.Clean(bin))
	if filepath.Base(bin) != "bin" || root == home {
		return nil
	}
	// These mark a virtual environment, one of conda's, Go and a JDK.
	for _, mark := range []string{"pyvenv.cfg", "conda-meta", "pkg/tool", "jmods"} {
		if paths.Exists(filepath.Join(root, mark)) {
			return []string{root}
		}
	}
	for _, name := range []string{"lib", "lib64", "libexec", "include"} {
		all = append(all, filepath.Join(root, name))
	}
	return all
}

// linkedPrograms lists the programs in the home directory that the links in a folder lead to, with their installations.
func linkedPrograms(dir, home string) (all []string) {
	// The system's own folders are large and have none. In a temporary one, the agent could make one.
	resolved := paths.Resolve(dir)
	if isInAny([]string{"/bin", "/sbin", "/usr/bin", "/usr/sbin"}, resolved) ||
		isInAny(temporaryFolders, resolved) && !paths.Inside(paths.Resolve(home), resolved) {
		return nil
	}
	entries, _ := os.ReadDir(dir) // It need not exist.
	for _, entry := range entries {
		if entry.Type() != fs.ModeSymlink {
			continue
		}
		program := paths.Resolve(filepath.Join(dir, entry.Name()))
		if info, err := os.Stat(program); err == nil && info.Mode().IsRegular() && info.Mode()&0o100 != 0 {
			all = slices.Concat(all, []string{program}, installation(filepath.Dir(program), paths.Resolve(home)))
		}
	}
	return all
}
