package agent

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"agy-bridge/internal/paths"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEnvironment(t *testing.T) {
	dropped := []string{
		"GITHUB_TOKEN=x", "aws_secret_access_key=x", "PGPASSWORD=x", "OPENAI_APIKEY=x", "KEY=x", "MY_CREDENTIALS_FILE=x", "NOT_GEMINI_KEY=x",
		"GH_PAT=x", "DB_PASS=x", "LDAP_PASSWD=x", "GPG_PASSPHRASE=x", "MYSQL_PWD=x", "npm_config__auth=x", "API_KEYS=x", "SSH_AUTH_SOCK=/a",
		"DATABASE_URL=postgres://app:x@db/app", "CACHE=redis://:x@cache", "BROKER=amqp://app:a/b@mq", "DSN=host=db password=x", "GIT_DIR=/a/.git",
		"LICENCE=0123456789abcdef", "HOOK=https://chat.invalid/T0/B0/x", "PIP_INDEX_URL=https://token@host/simple", "MIRROR=http://mirror:8080/@scope",
		"REMOTE=ssh://git:x@host", "MIXED=" + os.TempDir() + string(os.PathListSeparator) + "0123456789abcdef", "MAVEN_OPTS=-Dhttps.proxyPassword=x",
		"DEPLOY=/bin/deploy --ticket 0123456789", "SEED=/Qm9ndXMgYnl0ZXMgZm9yIGEgdGVzdCwgb25seQ==",
	}
	kept := []string{
		"HOME=TOKEN", "GEMINI_API_KEY=x", "MONKEY=x", "KEYBOARD=x", "TOKENIZERS=x", "NPM_TOKEN=x", "PWD=/", "OLDPWD=/", "GOPATH=/go", "GIT_AUTHOR_NAME=a",
		"XAUTHORITY=/a", "BYPASS=1", "https_proxy=http://me:x@proxy", "NPM_CONFIG_REGISTRY=http://mirror:8080/@scope", "REMOTE=ssh://git@git.example.com",
		"STAGE=0123456789abcde", "API=https://api.example.com:8443", "DATA=" + filepath.Join(os.TempDir(), "a long name for a folder"),
		"GOFLAGS=-mod=mod -tags=slow", "SSH_CONNECTION=192.0.2.1 50000 192.0.2.2 22",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=safe.directory", "GIT_CONFIG_VALUE_0=*",
	}
	assert.Equal(t, append(kept, NestingMarker+"=1"), Environment(slices.Concat(dropped, kept), []string{"npm_token", "GEMINI_*"}))

	for _, key := range []string{"http.https://host/.extraHeader", "url.https://me:x@host/.insteadOf", "url.https://t@host/.insteadOf", "github.token"} {
		assert.Len(t, Environment([]string{"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=" + key, "GIT_CONFIG_VALUE_0=x"}, nil), 1, key)
	}
}

func TestTheClockLeavesOutStartUp(t *testing.T) {
	for startUp, want := range map[time.Duration]time.Duration{7 * time.Second: 18 * time.Second, 65 * time.Second: 71 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			began, clock := time.Now(), NewClock(10*time.Second)
			time.Sleep(startUp)
			clock.Start()
			for <-clock.Alarm(); !clock.Expired(); {
				<-clock.Alarm()
			}
			assert.Equal(t, want, time.Since(began))
			assert.Equal(t, 10*time.Second+lastLook, clock.Elapsed())
		})
	}
}

func TestRelocation(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs symbolic links")
	}
	root, err := paths.ResolveDir(t.TempDir())
	require.NoError(t, errors.Join(err, os.Symlink(root, root+"-link")))
	spell := strings.NewReplacer("ROOT", root)
	for given, want := range map[string]string{
		"PYTHONPATH=ROOT/src:/usr/lib:ROOT":    "PYTHONPATH=/a $1/src:/usr/lib:/a $1",
		"CFLAGS=-IROOT/include -L ROOT/lib":    "CFLAGS=-I/a $1/include -L /a $1/lib",
		"DB=sqlite:///ROOT/db":                 "DB=sqlite:////a $1/db",
		"LIST=ROOT,ROOT/x,ROOT/y ROOT":         "LIST=/a $1,/a $1/x,/a $1/y /a $1",
		"URL=http:/ROOT:8080/v1":               "URL=http:/ROOT:8080/v1",
		"LINKED=ROOT-link/src":                 "LINKED=/a $1/src",
		"OTHERS=ROOT-2/src:/mnt/xROOT:nowhere": "OTHERS=ROOT-2/src:/mnt/xROOT:nowhere",
		"GOOGLE_KEY_FILE=ROOT/key":             "GOOGLE_KEY_FILE=ROOT/key",
		"TMPDIR=ROOT/tmp":                      "TMPDIR=ROOT/tmp",
	} {
		assert.Equal(t, []string{spell.Replace(want)}, Relocation{root, "/a $1"}.Apply([]string{spell.Replace(given)}, []string{"GOOGLE_*"}))
	}
}
