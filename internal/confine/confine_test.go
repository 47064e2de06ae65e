//go:build unix

package confine

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/paths"
)

// machine is a scratch home with a workspace in it.
type machine struct {
	t          *testing.T
	home, work string
	policy     Policy
}

func newMachine(t *testing.T, files ...string) *machine {
	home, err := paths.ResolveDir(t.TempDir())
	require.NoError(t, err)
	t.Setenv("HOME", home)
	for _, name := range []string{"XDG_CACHE_HOME", "XDG_CONFIG_HOME", "GOCACHE", "GOENV", "CARGO_HOME"} {
		t.Setenv(name, "")
	}
	m := &machine{t: t, home: home, work: filepath.Join(home, "work")}
	for _, name := range append(files, "work/.git/config") {
		m.write(name, name+"\n")
	}
	m.policy = Policy{Dir: m.work, Writable: []string{m.work}, ReadOnly: []string{m.work + "/.git", m.work + "/.agents"}, Scratch: t.TempDir()}
	return m
}

func (m *machine) write(name, content string) {
	require.NoError(m.t, os.MkdirAll(filepath.Dir(filepath.Join(m.home, name)), 0o700))
	require.NoError(m.t, os.WriteFile(filepath.Join(m.home, name), []byte(content), 0o700))
}

func (m *machine) open() *Sandbox {
	m.policy.Env = os.Environ()
	s, err := Open(m.t.Context(), Policy{Dir: "/", Scratch: m.t.TempDir()})
	if err != nil {
		m.t.Skip("needs a sandbox: ", err)
	}
	return s
}

func (m *machine) run(command string) string {
	var out strings.Builder
	_, err := m.open().Run(m.t.Context(), m.policy, command, &out)
	require.NoError(m.t, err)
	return out.String()
}

func TestWhatACommandCanRead(t *testing.T) {
	shown := []string{".pyenv/versions/x", "go/pkg/mod/x", ".cargo/registry/x", "bin/x", "node/lib/x", "conda/etc/x", "app/bin/tool", "app/lib/x", "asked/x", ".cargo/config.toml", "node_modules/x", "elsewhere/x"}
	hidden := []string{".ssh/id", ".cargo/credentials.toml", ".local/share/keyrings/x", "lib/x", "node/.env", "app/notes", "work/denied", "work/keys/x", ".netrc", "denied/lib/x", "elsewhere/denied"}
	m := newMachine(t, append(append([]string{"conda/conda-meta/x", ".local/bin/x", "node/bin/x", "conda/bin/x"}, shown...), hidden...)...)
	m.write(".m2/settings.xml", "<password>x</password>")
	require.NoError(t, errors.Join(
		os.Symlink(m.home+"/app/bin/tool", m.home+"/bin/tool"), os.Symlink("elsewhere", m.home+"/.nvm"),
		// The agent can make links in the workspace.
		os.Symlink(m.home+"/.ssh", m.work+"/.agents"), os.Symlink(m.home+"/.ssh", m.work+"/bin"),
	))
	t.Setenv("PATH", strings.ReplaceAll("~/bin:~/.local/bin:~/node/bin:~/conda/bin:~/denied/bin:~/work/bin:~:/tmp:", "~", m.home)+os.Getenv("PATH"))
	m.policy.Readable, m.policy.Hidden = []string{m.home + "/asked"}, []string{m.work + "/denied", m.work + "/keys", m.work + "/missing", m.home + "/denied", m.home + "/.nvm/denied"}
	assert.Equal(t, strings.Join(shown, "\n")+"\nelsewhere/x\n", m.run("cd; cat 2>/dev/null .m2/settings.xml "+strings.Join(append(hidden, shown...), " ")+" .nvm/denied .nvm/x"))
	assert.NoFileExists(t, m.work+"/missing")
}

func TestWhatACommandCanWrite(t *testing.T) {
	m := newMachine(t, ".cache/pip/x", ".pyenv/x", "work/.agents/x")
	outside := t.TempDir()
	t.Setenv("CARGO_TARGET_DIR", outside)
	t.Setenv("https_proxy", "http://user:word@localhost:1")
	out := m.run(`exec 2>/dev/null; umount .git; mv .git moved; for dir in . .git .agents ~ ~/.pyenv ~/.cache/pip ~/.cache/go-build ` + outside + `; do touch $dir/written; done
		echo "$CARGO_TARGET_DIR$https_proxy"; cd "$(mktemp -d)" && git init -q && git commit -q --allow-empty -m x && echo committed`)
	assert.Equal(t, "\ncommitted\n", out)
	var written []string
	for _, dir := range []string{"work", "work/.git", "work/.agents", ".", ".pyenv", ".cache/pip", ".cache/go-build"} {
		if paths.Exists(filepath.Join(m.home, dir, "written")) {
			written = append(written, dir)
		}
	}
	assert.Equal(t, []string{"work", ".cache/pip", ".cache/go-build"}, written)
	assert.NoFileExists(t, outside+"/written")
}

func TestACommandHasNoCapabilities(t *testing.T) {
	m := newMachine(t)
	if !m.open().CanMount() {
		t.Skip("only Linux has them")
	}
	assert.Regexp(t, `^CapEff:\s+0+\n$`, m.run("grep CapEff /proc/self/status"))
}

func TestACommandsEnvironment(t *testing.T) {
	m := newMachine(t)
	m.write("work/env/bin/tool", "#!/bin/sh\necho $KEPT $LD_LIBRARY_PATH")
	require.NoError(t, os.Symlink(m.work, m.home+"/link"))
	t.Setenv("PATH", m.home+"/link/env/bin:"+os.Getenv("PATH"))
	t.Setenv("KEPT", "hush")
	t.Setenv("LD_LIBRARY_PATH", "lib")
	assert.Equal(t, "hush lib\n", m.run("tool"))
	argv, env, err := m.open().command(m.policy, "true")
	require.NoError(t, err)
	assert.NotContains(t, argv, "KEPT=hush")
	assert.NotContains(t, env, "LD_LIBRARY_PATH=lib")
}

func TestACommandReachesNoSocketOfTheHost(t *testing.T) {
	m := newMachine(t)
	if !m.open().CanMount() {
		t.Skip("only Linux gives a command its own loopback")
	}
	tcp, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer tcp.Close()
	unix, err := net.Listen("unix", m.work+"/s")
	require.NoError(t, err)
	defer unix.Close()
	assert.Equal(t, "done\n", m.run("exec 2>/dev/null; (: >/dev/tcp/"+strings.Replace(tcp.Addr().String(), ":", "/", 1)+") && echo tcp; test -S s && echo unix; echo done"))
}

func TestACopyStandsInItsOriginalsPlace(t *testing.T) {
	m := newMachine(t, "work/file", "work/.git/objects/x", "state/copy/file", "state/copy/.git/objects/info/alternates", "state/record")
	confined, at := m.open(), m.home+"/state/copy"
	if !confined.CanMount() {
		t.Skip("needs mounts")
	}
	m.policy.Dir, m.policy.Writable, m.policy.ReadOnly, m.policy.Hidden = at, []string{at}, []string{at + "/.git"}, []string{m.home + "/state"}
	m.policy.Copy = Copy{At: at, Of: m.work, Objects: m.work + "/.git/objects"}
	for _, s := range []*Sandbox{confined, Unconfined(t.Context(), m.policy, true)} {
		var out strings.Builder
		_, err := s.Run(t.Context(), m.policy, `pwd; cat file ~/state/copy/file "$(cat .git/objects/info/alternates)/x"; touch new`, &out)
		require.NoError(t, err)
		assert.Equal(t, m.work+"\nstate/copy/file\nstate/copy/file\nwork/.git/objects/x\n", out.String())
		assert.NoFileExists(t, m.work+"/new")
		require.NoError(t, os.Remove(at+"/new"))
	}
	assert.Equal(t, "refused\n", m.run("exec 2>/dev/null; cat ~/state/record; touch .git/x ~/state/copy/.git/y || echo refused"))
	assert.NoFileExists(t, at+"/.git/x")
}

func TestTheProbeTrustsNoTool(t *testing.T) {
	for script, want := range map[string]string{
		`echo "bwrap: No permissions" >&2; exit 1`: "bwrap failed: bwrap: No permissions",
		`exit 0`: "did not run a command",
		`while [ "$1" != -- ]; do shift; done; shift; "$@"`: "let a command write outside",
	} {
		m := newMachine(t)
		if _, err := os.Stat("/proc/self"); err != nil {
			t.Skip("needs Linux")
		}
		m.write("bin/bwrap", "#!/bin/sh\n"+script)
		m.write("work/bin/bwrap", "#!/bin/sh\nexit 42")
		t.Setenv("PATH", m.work+"/bin:"+m.home+"/bin:/usr/bin:/bin")
		_, err := Open(t.Context(), m.policy)
		assert.ErrorContains(t, err, want)
	}
}

func TestRun(t *testing.T) {
	m := newMachine(t)
	m.policy.Env = os.Environ()
	s := Unconfined(t.Context(), m.policy, false)
	var out strings.Builder
	status, err := s.Run(t.Context(), m.policy, "echo 1; echo 2 >&2; cat; sleep 600 & echo 3; (exit 7) | cat", &out)
	require.NoError(t, err)
	assert.Equal(t, []any{7, "1\n2\n3\n"}, []any{status, out.String()})

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err = s.Run(ctx, m.policy, "trap 'exit 0' INT; sleep 600 & wait", &out)
	assert.ErrorIs(t, err, context.DeadlineExceeded, "a command that is stopped has not passed, whatever it says")
}

func TestTheMacProfileHasTheRulesInOrder(t *testing.T) {
	m := newMachine(t)
	args, _, err := seatbelt(m.policy)
	require.NoError(t, err)
	profile, last := args[len(args)-2], -1
	assert.NotContains(t, profile, m.home, "a path is a parameter")
	for _, want := range [][2]string{{m.home, "deny file-read-data file-write*"}, {m.work, "allow file-read-data file-write*"}, {m.work + "/.git", "deny file-write*"}} {
		var name string
		for _, arg := range args {
			if before, found := strings.CutSuffix(arg, "="+want[0]); found {
				name = before[2:]
			}
		}
		at := strings.Index(profile, "("+want[1]+` (subpath (param "`+name+`")))`)
		assert.Greater(t, at, last, want)
		last = at
	}
}
