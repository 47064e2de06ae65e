//go:build unix

package workspace

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/changes"
	"agy-bridge/internal/paths"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// sh runs a script in dir, with a git that has an author.
func sh(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	cmd.Env = append(paths.WithoutGitLocation(os.Environ()), "GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.com")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s\n%s", script, out)
	return string(out)
}

const firstCommit = `git init -q -b main; mkdir sub; printf 'one\ntwo\n' >a; echo b >sub/b; echo .env >.gitignore; git add -A; git commit -qm first; echo secret >.env`

// repository runs setup in an empty folder, and finds the repository where it ends up.
// The global configuration would spoil any diff that heeded it.
func repository(t *testing.T, setup string) *Repository {
	base, err := paths.ResolveDir(t.TempDir())
	require.NoError(t, err)
	t.Setenv("HOME", filepath.Join(base, "home"))
	t.Setenv("XDG_CONFIG_HOME", "")
	sh(t, base, `mkdir home repo; printf '[diff]\nnoprefix=true\ncontext=0\n[color]\nui=always\n[core]\nexcludesFile=~/ignore\n[protocol "file"]\nallow=always\n' >home/.gitconfig; echo '*.swp' >home/ignore`)
	dir := strings.TrimSpace(sh(t, filepath.Join(base, "repo"), "{ "+setup+"\n} >/dev/null 2>&1; pwd"))
	r, err := Find(t.Context(), dir)
	require.NoError(t, err)
	return r
}

// contents maps each path under dir to its mode and content.
func contents(t *testing.T, dir string, withGit bool) map[string]string {
	all := map[string]string{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		name, _ := paths.Relative(dir, path)
		if err != nil || name == "." || paths.InGitFolder(name) && !withGit {
			return err
		}
		info, err := entry.Info()
		content, isLink := os.Readlink(path)
		if isLink != nil && info.Mode().IsRegular() {
			bytes, _ := os.ReadFile(path)
			content = string(bytes)
		}
		if len(content) > 1000 {
			content = fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
		}
		all[name] = info.Mode().String() + " " + content
		return err
	}))
	return all
}

// asGitSees is contents, less the folders and the permissions that git does not know.
func asGitSees(t *testing.T, dir string) map[string]string {
	all := contents(t, dir, false)
	for name, content := range all {
		all[name] = content[:1] + content[3:4] + content[10:]
		if content[0] == 'd' {
			delete(all, name)
		}
	}
	return all
}

// age makes the files old enough for their stamps to be trusted, and has git take note of them.
func age(t *testing.T, r *Repository) {
	sh(t, r.Root, `find . -name .git -prune -o -type f -exec touch -t 202001010000 {} +; git status >/dev/null`)
}

func inPlace(t *testing.T, r *Repository) *Workspace {
	w := InPlace([]string{r.Root}, []Tree{{Dir: r.Root, Repository: r}})
	t.Cleanup(w.Close)
	require.NoError(t, w.Snapshot(t.Context(), t.TempDir(), t.TempDir()))
	return w
}

func inCopy(t *testing.T, r *Repository, dir string) *Workspace {
	c, err := r.Isolate(t.Context(), dir, t.TempDir(), nothing)
	require.NoError(t, err)
	w := InCopy(c, r.Root)
	t.Cleanup(w.Close)
	return w
}

// finished is a run that has ended.
type finished struct {
	Report
	t *testing.T
	// names are the report's files, from the root.
	names []string
	dir   string
}

// command is the activity of an agent that is in the middle of a command.
func command() *Activity {
	did, call := &Activity{}, agent.ToolCall{Kind: agent.Command}
	did.Observe(agent.Event{Kind: agent.ToolStarted, Tool: call})
	did.Observe(agent.Event{Kind: agent.Replied, Turn: &agent.Turn{Tools: []agent.ToolCall{call}}})
	return did
}

// edit has an agent run a script, and ends the run.
func edit(t *testing.T, w *Workspace, script string) finished {
	did := command()
	sh(t, w.Dirs[0], script)
	return finish(t, w, did)
}

func finish(t *testing.T, w *Workspace, did *Activity) finished {
	dir := t.TempDir()
	f := finished{t: t, dir: filepath.Join(dir, filepath.Base(dir)+".changes")}
	f.Report = w.Report(t.Context(), did, Outputs{Patch: filepath.Join(dir, "patch"), Changes: f.dir})
	for _, path := range f.Files {
		name, _ := paths.Relative(w.trees[0].Dir, path)
		f.names = append(f.names, name)
	}
	return f
}

func (f finished) set() *changes.Set {
	set, err := changes.Open(f.dir)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = set.Close() })
	return set
}

func dirsOf(runs []finished) (dirs []string) {
	for _, run := range runs {
		dirs = append(dirs, run.dir)
	}
	return dirs
}

func (f finished) undo() changes.Report {
	report, err := f.set().Undo(f.t.Context(), nil, false)
	require.NoError(f.t, err)
	return report
}

func (f finished) apply(others ...finished) changes.Report {
	report, err := f.set().Apply(f.t.Context(), dirsOf(others))
	require.NoError(f.t, err)
	return report
}

func (f finished) patch() string {
	content, _ := os.ReadFile(f.Patch) // There may be none.
	return string(content)
}

func (f finished) warned() string { return strings.Join(f.Warnings, "\n") }

// repositories are set-ups that people have, each with an edit and the files that it changes: those
// in the patch, and those left out of it.
var repositories = map[string]struct {
	setup, edit      string
	patched, leftOut []string
}{
	"uncommitted work":  {firstCommit + "; echo mine >>a; git add a; echo more >>a; echo new >notes", `echo x >>a; rm notes; printf '\0\377' >bin`, []string{"a", "bin", "notes"}, nil},
	"no commit":         {"git init -q; echo a >a", "echo x >>a; echo b >b", []string{"a", "b"}, nil},
	"linked worktree":   {firstCommit + "; git worktree add ../linked; cd ../linked/sub", "rm sub/b", []string{"sub/b"}, nil},
	"shallow clone":     {firstCommit + `; git commit -qm second --allow-empty; git clone --depth=1 "file://$PWD" ../clone; cd ../clone`, "echo x >>a", []string{"a"}, nil},
	"sha256":            {strings.Replace(firstCommit, "-q", "-q --object-format=sha256", 1), "echo x >>a", []string{"a"}, nil},
	"split index":       {firstCommit + "; git config core.splitIndex true; git update-index --split-index", "echo x >>a", []string{"a"}, nil},
	"sparse checkout":   {firstCommit + "; git sparse-checkout set --sparse-index none", "mkdir sub; echo x | tee -a a >sub/b", []string{"a", "sub/b"}, nil},
	"nested repository": {firstCommit + "; git init lib; echo n >lib/.env; echo out >lib/.gitignore; git -C lib add -A", "echo x | tee -a a lib/.env >lib/out", []string{"a"}, []string{"lib/.env"}},
	"half-done merge": {
		firstCommit + "; git checkout -b other; echo theirs >a; git commit -am theirs; git checkout main; echo ours >a; git commit -am ours; git merge other || true",
		"echo both >a", []string{"a"}, nil,
	},
	"hidden from status": {firstCommit + "; git update-index --assume-unchanged a; git update-index --skip-worktree sub/b; echo mine >>a", "echo x | tee -a a >>sub/b", []string{"a", "sub/b"}, nil},
	"CRLF conversion":    {firstCommit + "; git config core.autocrlf true; rm a; git checkout a", `printf 'x\r\n' >>a`, []string{"a"}, nil},
	"modes and links":    {firstCommit + "; ln -s a link", "chmod +x a; rm link; ln -s sub link", []string{"a", "link"}, nil},
	"file for folder":    {firstCommit, "rm a; mkdir a; echo x >a/x", []string{"a", "a/x"}, nil},
	"odd names": {
		firstCommit, `for name in -rf ':(top)x' '*' 'new
line' 'ü "q"'; do echo x >"$name"; done`, []string{"*", "-rf", ":(top)x", "new\nline", `ü "q"`}, nil,
	},
	"ignore rules change": {
		firstCommit + `; mkdir 'v[1]'; echo '*' >'v[1]/.gitignore'; echo x >'v[1]/lib'; printf '*.log\r\n!keep.log\r\n/top\r\n' >sub/.gitignore; echo local >.git/info/exclude`,
		`echo new >.gitignore; : >sub/.gitignore; mkdir sub/d; touch new x.swp local sub/d/a.log sub/d/keep.log sub/d/top; rm x.swp local sub/d/a.log`,
		[]string{".gitignore", "new", "sub/.gitignore", "sub/d/keep.log", "sub/d/top"}, nil,
	},
	"submodule": {firstCommit + "; git clone . ../lib; git submodule add ../lib lib; git commit -m lib", "echo x >>a; echo x >>lib/a; echo x >lib/.env", []string{"a"}, []string{"lib/a"}},
	"filtered":  {firstCommit + "; echo 'b filter=lfs' >.gitattributes; echo mine >>sub/b", "echo x >>a; echo x >>sub/b", []string{"a"}, []string{"sub/b"}},
	"large":     {firstCommit, "echo x >>a; dd if=/dev/zero of=big bs=1024 count=17000", []string{"a"}, []string{"big"}},
}

func TestAnEditInPlaceCanBeUndone(t *testing.T) {
	for name, c := range repositories {
		for _, aged := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, aged %t", name, aged), func(t *testing.T) {
				r := repository(t, c.setup)
				if aged {
					age(t, r)
				}
				before, forGit, git := contents(t, r.Root, false), asGitSees(t, r.Root), contents(t, r.commonDir, true)
				run := edit(t, inPlace(t, r), c.edit)
				after := contents(t, r.Root, false)
				assert.ElementsMatch(t, slices.Concat(c.patched, c.leftOut), run.names)
				assert.Len(t, run.Warnings, len(c.leftOut), run.warned())

				assert.Equal(t, run.Files, run.undo().Changed)
				undone := contents(t, r.Root, false)
				delete(undone, "lib/out") // These two are new, and ignored.
				delete(undone, "lib/.env")
				delete(before, "lib/.env")
				assert.Equal(t, before, undone)
				run.apply()
				assert.Equal(t, after, contents(t, r.Root, false))
				assert.Equal(t, git, contents(t, r.commonDir, true))

				sh(t, r.Root, "git apply -R --whitespace=nowarn '"+run.Patch+"'")
				if c.leftOut == nil {
					assert.Equal(t, forGit, asGitSees(t, r.Root))
				}
			})
		}
	}
}

func TestIgnoredFilesAreProtected(t *testing.T) {
	r := repository(t, firstCommit+`; mkdir -p app d.swp/deep new __pycache__ tagged.swp; echo local.db >app/.gitignore; echo __pycache__ >>.gitignore
		echo rows >app/local.db; echo deep >d.swp/deep/f; echo beside >new/.env; touch new/file __pycache__/a tagged.swp/CACHEDIR.TAG tagged.swp/x`)
	age(t, r)
	before := contents(t, r.Root, false)
	run := edit(t, inPlace(t, r), `mv .env moved; mv app service; sed -i.swp s/rows/rowz/ service/local.db; rm service/*.swp; rm -r d.swp; echo x >>new/.env
		echo x >>a; mv sub/b b.swp; echo x | tee __pycache__/a tagged.swp/x >new.swp`)
	assert.Equal(t, []string{".env", "a", "app/.gitignore", "app/local.db", "b.swp", "d.swp/deep/f", "moved", "new/.env", "service/.gitignore", "service/local.db", "sub/b"}, run.names)
	assert.NotRegexp(t, "secret|row|deep|beside", run.patch())
	assert.NotRegexp(t, "pycache|tagged", run.warned())
	run.undo()
	sh(t, r.Root, "rm new.swp; : >__pycache__/a; : >tagged.swp/x")
	assert.Equal(t, before, contents(t, r.Root, false))
}

func TestAnIgnoredFileStaysOutOfThePatchWhereverItGoes(t *testing.T) {
	for _, script := range []string{"cp .env moved", "mv .env moved; echo more >>moved", "sed s/s/S/ .env >sub/.env; rm .env"} {
		r, dir := repository(t, firstCommit+"; echo /.env | tee .worktreeinclude >.gitignore"), t.TempDir()
		if _, known := birthTime(r.Root); !known && strings.HasPrefix(script, "mv") {
			continue
		}
		runs := []finished{edit(t, inCopy(t, r, dir), script)}
		TidyCopy(dir)
		for _, run := range append(runs, edit(t, inCopy(t, r, dir), ":"), edit(t, inPlace(t, r), script)) {
			assert.NotEmpty(t, run.names, script)
			assert.Empty(t, run.patch(), script)
		}
	}
}

func TestAnIgnoredFileBesideALargeFolderIsProtected(t *testing.T) {
	r := repository(t, firstCommit+"; mkdir -p var/log; echo mine >var/.env; (cd var/log; touch $(seq -f %g.swp 501))")
	edit(t, inPlace(t, r), "rm var/.env").undo()
	assert.FileExists(t, filepath.Join(r.Root, "var", ".env"))
}

func TestAFilterThatTheRunRemovesStillCounts(t *testing.T) {
	r := repository(t, firstCommit+"; echo 'b filter=f' >.gitattributes; git add -A")
	age(t, r)
	assert.Regexp(t, "could not be kept.*: sub/b$", edit(t, inPlace(t, r), ": >.gitattributes; echo c >sub/b").warned())
}

func TestOtherRepositoriesInside(t *testing.T) {
	r := repository(t, firstCommit+"; git clone . ../lib; git submodule add ../lib lib; git commit -m lib; git clone . nested")
	age(t, r)
	sh(t, r.Root, "git -C lib status")
	w := inPlace(t, r)
	assert.Equal(t, []bool{false, true}, []bool{w.snapshots[0].Entries["lib/a"].Kept, w.snapshots[0].Entries["nested/a"].Kept}, "git has a submodule's files")
	before, run := contents(t, r.Root, false), edit(t, w, "rm -rf lib nested")
	assert.Regexp(t, `could not be kept.*\.git`, run.warned())
	run.undo()
	assert.Equal(t, before, contents(t, r.Root, false))
}

func TestWhatAnUndoMayHaveLostIsSaid(t *testing.T) {
	r := repository(t, firstCommit+"; dd if=/dev/zero of=big bs=1 count=1 seek=70000000")
	assert.Contains(t, edit(t, inPlace(t, r), "head -c 9 big >part; rm big").undo().Warnings[0], "an apply brings those back")
}

func TestAnIgnoredFileThatCannotBeMergedIsLeftAlone(t *testing.T) {
	r := repository(t, firstCommit)
	run := edit(t, inPlace(t, r), "echo agent | tee -a a >>.env")
	sh(t, r.Root, "echo later >>.env")
	report := run.undo()
	assert.Equal(t, []string{filepath.Join(r.Root, "a")}, report.Changed)
	require.Len(t, report.Warnings, 1)
	_, saved, _ := strings.Cut(report.Warnings[0], "the old bytes are in ")
	assert.Equal(t, "secret\nagent\nlater\nsecret\n", sh(t, r.Root, "cat .env '"+saved+"'"))
}

func TestWhatWasNotKeptIsLeftAlone(t *testing.T) {
	const many = `mkdir many.swp; (cd many.swp; touch $(seq 501)); echo only >many.swp/1`
	const big = "dd if=/dev/zero of=big bs=1 count=1 seek=70000000"
	for name, c := range map[string]struct{ setup, edit, left string }{
		"moved":                       {big, "mv big moved", "big, moved"},
		"copied and deleted":          {big, "cp big moved; rm big", "big, moved"},
		"moved and cut short":         {big, "mv big moved; dd if=/dev/null of=moved bs=1 seek=5", "big, moved"},
		"packed":                      {big, "echo small >big.gz; rm big", "big, big.gz"},
		"a large folder, copied":      {many, "cp -R many.swp copy; rm -r many.swp", "copy/1, .* and 497 more"},
		"moved over a file":           {big, "mv big sub/b", "big, sub/b"},
		"out of a large folder":       {many, "mv many.swp/1 moved", "moved"},
		"a large folder":              {many, "rm -r many.swp", "many.swp"},
		"filtered, and known to git":  {"echo 'b filter=lfs' >.gitattributes", "mv sub/b moved", "moved, sub/b"},
		"endings that git cannot say": {`echo '* text=auto' >.gitattributes; printf 'a\r\nb\n' >mixed; git add -A`, "echo x >>mixed", "mixed"},
	} {
		t.Run(name, func(t *testing.T) {
			r := repository(t, firstCommit+"; "+c.setup)
			if _, known := birthTime(r.Root); !known && name == "moved and cut short" {
				t.Skip("this disk does not know when a file was made")
			}
			age(t, r)
			wanted := contents(t, r.Root, false)["a"]
			run := edit(t, inPlace(t, r), c.edit+"; echo x >>a")
			after := contents(t, r.Root, false)
			assert.Regexp(t, "could not be kept.*: "+c.left+"$", run.warned())
			assert.Equal(t, 1, strings.Count(run.patch(), "diff --git"))
			assert.NotEmpty(t, run.undo().Warnings)
			after["a"] = wanted
			assert.Equal(t, after, contents(t, r.Root, false))
		})
	}
}

func TestALargeIgnoredFolderHidesNothingElse(t *testing.T) {
	r := repository(t, firstCommit+`; mkdir logs grows.swp; (cd logs; touch $(seq -f %g.swp 501)); echo mine >grows.swp/mine; echo old >logs/1.swp`)
	w, did := inPlace(t, r), command()
	sh(t, r.Root, `echo x | tee logs/readme logs/1.swp >>grows.swp/mine; (cd grows.swp; touch $(seq 501))
		mkdir .pytest_cache; touch .pytest_cache/CACHEDIR.TAG; echo '*' >.pytest_cache/.gitignore`)
	did.Written = []string{"logs/1.swp"}
	run := finish(t, w, did)
	assert.Equal(t, []string{"grows.swp/mine", "logs/1.swp", "logs/readme"}, run.names)
	run.undo()
	assert.Equal(t, "mine\nx\n", sh(t, r.Root, "cat grows.swp/mine logs/1.swp; test ! -e logs/readme"), "a file that may have existed is not deleted")
}

func TestBytesComeBackFromGitExactly(t *testing.T) {
	r := repository(t, `git init -q; printf '* text=auto\nid ident\nwide working-tree-encoding=UTF-16LE\n' >.gitattributes; printf 'a\r\nb\r\n' >dos; printf 'a\nb\n' >unix
		echo '$Id$' >id; printf 'a\0\n\0' >wide; echo key >private; chmod 600 private; git add -A; git commit -qm first; rm id; git checkout id`)
	age(t, r)
	before, w := contents(t, r.Root, false), inPlace(t, r)
	for name, e := range w.snapshots[0].Entries {
		assert.False(t, e.Kept, name)
	}
	run := edit(t, w, `rm dos id wide private; printf 'a\r\nb\r\n' >unix`)
	assert.Equal(t, []string{"dos", "id", "private", "unix", "wide"}, run.names)
	run.undo()
	assert.Equal(t, before, contents(t, r.Root, false))
}

func TestAChangeThatKeepsSizeAndTimeIsSeen(t *testing.T) {
	r := repository(t, firstCommit)
	age(t, r)
	assert.Equal(t, []string{"sub/b"}, edit(t, inPlace(t, r), "echo B >sub/b; touch -r a sub/b; touch a").names)
}

func TestAFreshStampIsNotTrusted(t *testing.T) {
	r := repository(t, firstCommit+"; touch -t 209901010000 a")
	w := inPlace(t, r)
	sh(t, r.Root, "echo changed >a; touch -t 209901010000 a")
	s := w.snapshots[0] // On a disk with a coarse clock, the stamps would be alike.
	e := s.Entries["a"]
	e.Stamp = s.shadow.stamp("a")
	s.Entries["a"] = e
	assert.Equal(t, []string{"a"}, finish(t, w, command()).names)
}

func TestWhoseChangeItIs(t *testing.T) {
	start := time.Now().Add(-time.Hour)
	at := func(seconds int) time.Time { return start.Add(time.Duration(seconds) * time.Second) }
	changed := func(name string, seconds int) change {
		return change{File: changes.File{Name: name}, is: entry{Stamp: stamp{Modified: at(seconds).UnixNano()}}}
	}
	all := []change{changed("moved", -5), changed("early", 2), changed("during", 11), changed("late", 30), {File: changes.File{Name: "deleted"}}}
	for name, c := range map[string]struct {
		did            Activity
		written, tried []string
		own            string
	}{
		"nothing ran":               {},
		"a file tool":               {did: Activity{spans: []span{{at(10), at(12)}}}, written: []string{"late/file"}, own: "late"},
		"a file tool that failed":   {did: Activity{spans: []span{{at(10), at(12)}}}, tried: []string{"during", "late"}, own: "during"},
		"a command":                 {did: Activity{ranProgram: true, spans: []span{{at(10), at(12)}}}, own: "moved during deleted"},
		"a command that never ends": {did: Activity{ranProgram: true, spans: []span{{start: at(10)}}}, own: "moved during late deleted"},
	} {
		markForeign(all, &c.did, c.written, c.tried, start)
		var own []string
		for _, change := range all {
			if !change.Foreign {
				own = append(own, change.Name)
			}
		}
		assert.Equal(t, c.own, strings.Join(own, " "), name)
	}
}

func TestActivityFollowsTheEvents(t *testing.T) {
	tool := func(kind agent.EventKind, call agent.ToolCall) agent.Event {
		return agent.Event{Kind: kind, Tool: call}
	}
	replied := func(turn agent.Turn) agent.Event { return agent.Event{Kind: agent.Replied, Turn: &turn} }
	running, done := agent.ToolCall{Kind: agent.Command}, agent.ToolCall{Kind: agent.Command, Outcome: agent.Succeeded}
	refused, read := agent.ToolCall{Kind: agent.Command, Outcome: agent.Refused}, agent.ToolCall{Kind: agent.Read}
	for name, c := range map[string]struct {
		events []agent.Event
		// covers has an x for each minute in which the agent may have written. Event i comes at minute i.
		covers string
	}{
		"a read":         {[]agent.Event{tool(agent.ToolStarted, read), tool(agent.ToolEnded, read), replied(agent.Turn{Tools: []agent.ToolCall{read}})}, "...."},
		"a refusal":      {[]agent.Event{tool(agent.ToolStarted, running), tool(agent.ToolEnded, done), replied(agent.Turn{Tools: []agent.ToolCall{refused}})}, "...."},
		"a command":      {[]agent.Event{tool(agent.ToolStarted, running), tool(agent.ToolEnded, done), replied(agent.Turn{Tools: []agent.ToolCall{done}})}, ".x.."},
		"heard of late":  {[]agent.Event{tool(agent.ToolStarted, done), tool(agent.ToolEnded, done), replied(agent.Turn{Tools: []agent.ToolCall{done}})}, "xx.."},
		"one never ends": {[]agent.Event{tool(agent.ToolStarted, running), tool(agent.ToolStarted, running), tool(agent.ToolEnded, done), replied(agent.Turn{Tools: []agent.ToolCall{running, done}})}, ".xxxx"},
		"a hidden tool":  {[]agent.Event{{Kind: agent.Status}, replied(agent.Turn{UnknownSteps: true})}, "xx."},
	} {
		synctest.Test(t, func(t *testing.T) {
			did, start := &Activity{}, time.Now()
			for _, e := range append([]agent.Event{{Kind: agent.Asked}}, c.events...) {
				did.Observe(e)
				time.Sleep(time.Minute)
			}
			for minute, mark := range c.covers {
				written := stamp{Modified: start.Add(time.Duration(minute)*time.Minute + 30*time.Second).UnixNano()}
				assert.Equal(t, mark == 'x', did.ranProgram && did.mayHaveMade(written, start), "%s, minute %d", name, minute)
			}
		})
	}
}

func TestTheStateFolderAndGitsOwnAreNoPartOfATree(t *testing.T) {
	r := repository(t, `git init -q --separate-git-dir=meta; mkdir state; echo a >a`)
	w := InPlace([]string{r.Root}, []Tree{{Dir: r.Root, Repository: r}})
	defer w.Close()
	require.NoError(t, w.Snapshot(t.Context(), filepath.Join(r.Root, "state"), filepath.Join(r.Root, "state")))
	assert.Equal(t, []string{"a"}, edit(t, w, "echo x | tee a state/x; git add a; git init -q inner").names)
}

func TestNoProgramOfTheRepositorysRuns(t *testing.T) {
	r := repository(t, firstCommit+`; echo '* filter=f diff=d merge=m' >sub/.gitattributes; echo x | tee -a a a a >>sub/b; git clone . inner
		for dir in . inner; do for key in core.fsmonitor diff.external diff.d.textconv filter.f.clean filter.f.smudge merge.m.driver; do
			git -C $dir config $key "touch '$PWD/../ran'"; done; done; cd sub`)
	before := contents(t, r.Root, true)
	for _, w := range []*Workspace{inPlace(t, r), inCopy(t, r, t.TempDir())} {
		edit(t, w, "echo y | tee -a a inner/a >>sub/b").undo()
	}
	_, diffErr := r.Diff(t.Context(), DiffOptions{"main", t.TempDir(), everything, nothing})
	require.NoError(t, diffErr)
	assert.NoFileExists(t, filepath.Join(r.Root, "..", "ran"))

	// Failures leave the repository alone too.
	blocked := filepath.Join(r.Root, "a", "under-a-file")
	_, snapshotErr := r.takeSnapshot(t.Context(), blocked, nil)
	_, copyErr := r.Isolate(t.Context(), blocked, blocked, nothing)
	_, diffErr = r.Diff(t.Context(), DiffOptions{"main", blocked, everything, nothing})
	assert.False(t, slices.Contains([]error{snapshotErr, copyErr, diffErr}, nil))
	assert.Equal(t, before, contents(t, r.Root, true))
}

func TestWhatIsNoRepository(t *testing.T) {
	r := repository(t, firstCommit+"; mkdir x.swp")
	_, err := Find(t.Context(), filepath.Join(r.Root, "x.swp"))
	require.ErrorContains(t, err, "ignores it")
	t.Setenv("HOME", filepath.Join(r.Root, "sub"))
	_, err = Find(t.Context(), r.Root)
	require.ErrorContains(t, err, "holds the home directory")
	t.Setenv("PATH", "")
	_, err = Find(t.Context(), r.Root)
	require.ErrorIs(t, err, exec.ErrNotFound)
}

func nothing(string) bool    { return false }
func everything(string) bool { return true }
