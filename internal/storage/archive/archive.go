// Package archive carries files out of a workspace as a tar stream. Neither side follows a link out
// of its directory.
package archive

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"

	"github.com/piloop/piloop/internal/storage/disk"
)

// leftOutRecord is the record of a global header that names a path which the archive lacks. Other readers of tar ignore it.
const leftOutRecord = "comment"

// Write sends the file or directory at name, under its base name. It leaves out sockets and pipes, and names what it cannot read.
func Write(ctx context.Context, out io.Writer, root *os.Root, name string) error {
	info, err := root.Stat(name)
	if err != nil {
		return err
	}
	w := writer{tar.NewWriter(out)}
	if err := w.writeEntry(root, name, path.Base(name), info); err != nil {
		return err
	}
	if info.IsDir() {
		if err := w.writeEntriesOf(ctx, root, name); err != nil {
			return err
		}
	}
	return w.Close()
}

type writer struct{ *tar.Writer }

func (w writer) writeEntriesOf(ctx context.Context, root *os.Root, name string) error {
	top := path.Base(name)
	dir, err := root.OpenRoot(name)
	if err != nil {
		w.leaveOut(top, err)
		return nil
	}
	defer dir.Close()
	return disk.Walker{
		Visit: func(entry disk.File) error {
			return w.writeEntry(entry.Dir, entry.Name(), path.Join(top, entry.Path), entry.FileInfo)
		},
		Unlisted: func(dir string, cause error) { w.leaveOut(path.Join(top, dir), cause) },
	}.Walk(ctx, dir)
}

// writeEntry sends what dir has under the name. sentAs is its path in the archive.
func (w writer) writeEntry(dir *os.Root, name, sentAs string, info fs.FileInfo) error {
	switch {
	case info.IsDir():
		return w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: sentAs + "/", Mode: 0o755})
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := dir.Readlink(name)
		if err != nil {
			w.leaveOut(sentAs, err)
			return nil
		}
		return w.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: sentAs, Linkname: target})
	case info.Mode().IsRegular():
		return w.writeFile(dir, name, sentAs)
	}
	return nil
}

func (w writer) writeFile(dir *os.Root, name, sentAs string) error {
	content, err := dir.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // It may have become a pipe since.
	if err != nil {
		w.leaveOut(sentAs, err)
		return nil
	}
	defer content.Close()
	info, err := content.Stat()
	if err != nil {
		return err
	}
	header := &tar.Header{Name: sentAs, Size: info.Size(), Mode: int64(info.Mode().Perm()), ModTime: info.ModTime()}
	if err := w.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.CopyN(w, content, info.Size())
	return err
}

func (w writer) leaveOut(name string, cause error) {
	if failure, ok := errors.AsType[*fs.PathError](cause); ok {
		cause = failure.Err
	}
	note := map[string]string{leftOutRecord: name + ": " + cause.Error()}
	_ = w.WriteHeader(&tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: note}) // The next write reports a failure.
}
