package archive

import (
	"archive/tar"
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Extract unpacks what Write has sent into dir, and gives the top file or directory the name top.
// It returns a note on each path that either side has left out.
func Extract(in io.Reader, dir, top string) (leftOut []string, err error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	archive := tar.NewReader(in)
	sentTop := ""
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return leftOut, nil
		}
		if err != nil {
			return leftOut, err
		}
		if header.Typeflag == tar.TypeXGlobalHeader {
			leftOut = append(leftOut, header.PAXRecords[leftOutRecord])
			continue
		}
		if sentTop == "" {
			sentTop = path.Clean(header.Name)
		}
		within, err := filepath.Rel(sentTop, header.Name)
		if err != nil || !filepath.IsLocal(within) {
			return leftOut, errors.New("the archive names a file outside what was asked for")
		}
		name := filepath.Join(top, within)
		if directsGit(filepath.Dir(name), true) {
			continue // Its directory has been named.
		}
		if danger := dangerOf(name, within, header); danger != "" {
			leftOut = append(leftOut, name+": "+danger)
		} else if err := extractEntry(root, name, header, archive); err != nil {
			return leftOut, err
		}
	}
}

// dangerOf says why an entry should not be unpacked, or returns "".
func dangerOf(name, within string, header *tar.Header) string {
	switch {
	case directsGit(name, header.Typeflag == tar.TypeDir):
		return "it could make your git run the agent's commands"
	case header.Typeflag == tar.TypeSymlink && !staysWithin(within, header.Linkname):
		return "it is a link that may lead out of the copy"
	}
	return ""
}

func extractEntry(root *os.Root, name string, header *tar.Header, content io.Reader) error {
	switch header.Typeflag {
	case tar.TypeDir:
		return root.MkdirAll(name, 0o755)
	case tar.TypeSymlink:
		if err := root.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return root.Symlink(header.Linkname, name)
	}
	return extractFile(root, name, header, content)
}

// staysWithin allows ".." only at a target's beginning: after a name it would go up from wherever
// another link has led.
func staysWithin(link, target string) bool {
	target = strings.TrimPrefix(target, "./")
	return link != "." && !path.IsAbs(target) && path.Clean(target) == strings.TrimSuffix(target, "/") &&
		filepath.IsLocal(filepath.Join(filepath.Dir(link), target))
}

// directsGit reports whether the path is, or lies within, something that git takes commands from, or that points git elsewhere.
// A shell's prompt runs git in any directory that the user enters.
func directsGit(name string, isDir bool) bool {
	parts := strings.Split(strings.ToLower(filepath.ToSlash(name)), "/")
	at := slices.Index(parts, ".git")
	if at < 0 {
		return false
	}
	inGitDir := parts[at+1:]
	if len(inGitDir) == 0 {
		return !isDir
	}
	if inGitDir[0] == "refs" || inGitDir[0] == "logs" { // A branch can have any name.
		return false
	}
	return slices.ContainsFunc(inGitDir, func(part string) bool {
		return part == "hooks" || part == "config" || part == "config.worktree" || part == "commondir"
	})
}

// extractFile replaces a file only once all of it has arrived. It writes through root, which atomicwriter cannot do.
func extractFile(root *os.Root, name string, header *tar.Header, content io.Reader) error {
	draft := filepath.Join(filepath.Dir(name), ".piloop-"+rand.Text())
	file, err := root.OpenFile(draft, os.O_CREATE|os.O_EXCL|os.O_WRONLY, fs.FileMode(header.Mode).Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(sparseWriter{file}, content)
	err = errors.Join(err, file.Truncate(header.Size), file.Close())
	if err == nil {
		err = root.Rename(draft, name)
	}
	if err != nil {
		return errors.Join(err, root.Remove(draft))
	}
	return nil
}

// sparseWriter leaves a hole in place of a piece that is all zeros, since tar's writer fills holes in.
type sparseWriter struct{ file *os.File }

func (w sparseWriter) Write(piece []byte) (int, error) {
	if bytes.Count(piece, []byte{0}) < len(piece) {
		return w.file.Write(piece)
	}
	_, err := w.file.Seek(int64(len(piece)), io.SeekCurrent)
	return len(piece), err
}
