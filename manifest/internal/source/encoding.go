package source

import (
	"errors"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text returns a file's content in UTF-8, without a byte order mark. Like the kubelet, it reads UTF-16 only if the
// file starts with that mark.
func Text(data []byte) string {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // it replaces what it cannot decode
	return string(text)
}

// encode returns text in the encoding that turns the document's own text back into the file, byte for byte.
func (d *Document) encode(text string) ([]byte, error) {
	for _, candidate := range []encoding.Encoding{
		encoding.Nop,
		unicode.UTF8BOM,
		unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		if original, _ := candidate.NewEncoder().String(d.Text); original == string(d.data) {
			return candidate.NewEncoder().Bytes([]byte(text))
		}
	}
	return nil, errors.New("the file has bytes that are not valid in its encoding; save it as UTF-8")
}
