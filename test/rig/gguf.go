package rig

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// ggufFile is a model in llama.cpp's format, version 3, with tensors of float32.
type ggufFile struct {
	keys, tensors           uint64
	metadata, infos, values bytes.Buffer
}

// The format's numbers for the types of values, and the multiple at which each tensor begins.
const (
	ggufUint32, ggufInt32, ggufFloat32, ggufString, ggufArray uint32 = 4, 5, 6, 8, 9

	ggufAlignment = 32
)

func put(to *bytes.Buffer, values ...any) {
	for _, value := range values {
		if text, isText := value.(string); isText {
			put(to, uint64(len(text)), []byte(text))
		} else if err := binary.Write(to, binary.LittleEndian, value); err != nil {
			panic(err)
		}
	}
}

func (f *ggufFile) set(key string, value any) {
	f.keys++
	switch value := value.(type) {
	case uint32:
		put(&f.metadata, key, ggufUint32, value)
	case float32:
		put(&f.metadata, key, ggufFloat32, value)
	case string:
		put(&f.metadata, key, ggufString, value)
	case []int32:
		put(&f.metadata, key, ggufArray, ggufInt32, uint64(len(value)), value)
	case []string:
		put(&f.metadata, key, ggufArray, ggufString, uint64(len(value)))
		for _, each := range value {
			put(&f.metadata, each)
		}
	}
}

// add takes values whose size is a multiple of the alignment.
func (f *ggufFile) add(name string, values []float32, dimensions ...int) {
	f.tensors++
	put(&f.infos, name, uint32(len(dimensions)))
	for _, size := range dimensions {
		put(&f.infos, uint64(size))
	}
	put(&f.infos, uint32(0), uint64(f.values.Len()))
	put(&f.values, values)
}

func (f *ggufFile) bytes() []byte {
	var head bytes.Buffer
	put(&head, []byte("GGUF"), uint32(3), f.tensors, f.keys, f.metadata.Bytes(), f.infos.Bytes())
	return slices.Concat(head.Bytes(), make([]byte, (ggufAlignment-head.Len()%ggufAlignment)%ggufAlignment), f.values.Bytes())
}
