package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
)

var llamaAddress = regexp.MustCompile(`listening on (http://127\.0\.0\.1:\d+)`)

// StartLlama runs a real llama-server with this window, and returns its base URL. Its model is too small to
// think: it takes each byte for a token, and answers with a few letters.
func StartLlama(dir string, window int) (daemon *Daemon, url string, err error) {
	model := filepath.Join(dir, "tiny.gguf")
	if err := os.WriteFile(model, tinyModel(window), 0o600); err != nil {
		return nil, "", err
	}
	server := filepath.Join(installed("llama", filepath.Join("bin", "llama-server")), "llama-server")
	command := exec.CommandContext(context.Background(), server, "--model", model, "--host", "127.0.0.1", "--port", "0",
		"--ctx-size", strconv.Itoa(window), "--parallel", "1", "--threads", "1",
		"--jinja", "--chat-template", "chatml", "--offline", "--temp", "0")
	daemon, err = startDaemon(command, dir, func(d *Daemon) bool {
		match := llamaAddress.FindStringSubmatch(d.Output())
		if match == nil {
			return false
		}
		url = match[1]
		return respondsOK(url + "/health")
	})
	return daemon, url + "/v1", err
}

// tinyModel has one block that does nothing. Its embeddings and its output say "a" after any token but "a", and then end.
func tinyModel(window int) []byte {
	const (
		width     = 32
		endToken  = 2
		firstByte = 3
		letter    = firstByte + 'a'
	)
	const unknown, control, normal, byteToken = 2, 3, 1, 6
	tokens := []string{"<unk>", "<s>", "</s>"}
	kinds := []int32{unknown, control, control}
	for b := range 256 {
		tokens = append(tokens, fmt.Sprintf("<0x%02X>", b))
		kinds = append(kinds, byteToken)
	}
	tokens = append(tokens, "▁")
	kinds = append(kinds, normal)

	var file ggufFile
	for key, value := range map[string]any{
		"general.architecture": "llama", "llama.context_length": uint32(window), "llama.embedding_length": uint32(width),
		"llama.block_count": uint32(1), "llama.feed_forward_length": uint32(width), "llama.attention.head_count": uint32(1),
		"llama.attention.layer_norm_rms_epsilon": float32(1e-5), "tokenizer.ggml.model": "llama",
		"tokenizer.ggml.tokens": tokens, "tokenizer.ggml.token_type": kinds,
	} {
		file.set(key, value)
	}

	embeddings, output := make([]float32, len(tokens)*width), make([]float32, len(tokens)*width)
	for token := range tokens {
		embeddings[token*width] = 1
	}
	embeddings[letter*width], embeddings[letter*width+1] = 0, 1
	output[letter*width], output[endToken*width+1] = 9, 9
	file.add("token_embd.weight", embeddings, width, len(tokens))
	file.add("output.weight", output, width, len(tokens))

	ones := make([]float32, width)
	for i := range ones {
		ones[i] = 1
	}
	for _, name := range []string{"output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"} {
		file.add(name+".weight", ones, width)
	}
	for _, name := range []string{"attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"} {
		file.add("blk.0."+name+".weight", make([]float32, width*width), width, width)
	}
	return file.bytes()
}
