// Package archive carries files out of a workspace as a tar stream. Neither side follows a link out
// of its directory.
package archive

import (
	"archive/tar"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
)

// Write sends the file or directory at name, under its base name. It leaves out sockets and pipes.
func Write(out io.Writer, root *os.Root, name string) error {
	archive := tar.NewWriter(out)
	err := fs.WalkDir(root.FS(), name, func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		within := strings.TrimPrefix(file, path.Dir(name)+"/")
		return writeEntry(archive, root, file, within, entry)
	})
	if err != nil {
		return err
	}
	return archive.Close()
}

func writeEntry(archive *tar.Writer, root *os.Root, file, name string, entry fs.DirEntry) error {
	switch {
	case entry.IsDir():
		return archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o755})
	case entry.Type()&fs.ModeSymlink != 0:
		target, err := root.Readlink(file)
		if err != nil {
			return err
		}
		return archive.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target})
	case !entry.Type().IsRegular():
		return nil
	}
	content, err := root.OpenFile(file, os.O_RDONLY|syscall.O_NONBLOCK, 0) // It may have become a pipe since.
	if err != nil {
		return err
	}
	defer content.Close()
	info, err := content.Stat()
	if err != nil {
		return err
	}
	header := &tar.Header{Name: name, Size: info.Size(), Mode: int64(info.Mode().Perm()), ModTime: info.ModTime()}
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.CopyN(archive, content, info.Size())
	return err
}

// Extract unpacks what Write has sent into dir, and gives the top file or directory the name top.
// It returns the links that it left out because they may lead out of the copy.
func Extract(in io.Reader, dir, top string) (skipped []string, err error) {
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
			return skipped, nil
		}
		if err != nil {
			return skipped, err
		}
		if sentTop == "" {
			sentTop = path.Clean(header.Name)
		}
		within, err := filepath.Rel(sentTop, header.Name)
		if err != nil || !filepath.IsLocal(within) {
			return skipped, errors.New("the archive names a file outside what was asked for")
		}
		name := filepath.Join(top, within)
		if header.Typeflag == tar.TypeSymlink && !staysWithin(within, header.Linkname) {
			skipped = append(skipped, name)
			continue
		}
		if err := extractEntry(root, name, header, archive); err != nil {
			return skipped, err
		}
	}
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

// extractFile replaces a file only once all of it has arrived. It writes through root, which atomicwriter cannot do.
func extractFile(root *os.Root, name string, header *tar.Header, content io.Reader) error {
	draft := filepath.Join(filepath.Dir(name), ".piloop-"+rand.Text())
	file, err := root.OpenFile(draft, os.O_CREATE|os.O_EXCL|os.O_WRONLY, fs.FileMode(header.Mode).Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	err = errors.Join(err, file.Close())
	if err == nil {
		err = root.Rename(draft, name)
	}
	if err != nil {
		return errors.Join(err, root.Remove(draft))
	}
	return nil
}
