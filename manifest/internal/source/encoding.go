package source

import (
	"bytes"
	"encoding/binary"
	"unicode/utf16"
)

// encoding is how a file's text is stored. The kubelet accepts UTF-8, and UTF-16
// of either byte order when a byte order mark announces it.
type encoding struct {
	mark  string
	order interface {
		binary.ByteOrder
		binary.AppendByteOrder
	} // nil for UTF-8
}

var markedEncodings = []encoding{
	{mark: "\xef\xbb\xbf"},
	{mark: "\xff\xfe", order: binary.LittleEndian},
	{mark: "\xfe\xff", order: binary.BigEndian},
}

// Text returns a file's content in UTF-8, without a byte order mark.
func Text(data []byte) string {
	text, _ := decode(data)
	return text
}

func decode(data []byte) (string, encoding) {
	for _, e := range markedEncodings {
		body, ok := bytes.CutPrefix(data, []byte(e.mark))
		if !ok {
			continue
		}
		if e.order == nil {
			return string(body), e
		}
		units := make([]uint16, len(body)/2)
		for i := range units {
			units[i] = e.order.Uint16(body[2*i:])
		}
		return string(utf16.Decode(units)), e
	}
	return string(data), encoding{}
}

func (e encoding) encode(text string) []byte {
	data := []byte(e.mark)
	if e.order == nil {
		return append(data, text...)
	}
	for _, unit := range utf16.Encode([]rune(text)) {
		data = e.order.AppendUint16(data, unit)
	}
	return data
}
