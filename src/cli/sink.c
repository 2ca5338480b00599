#include "cli/sink.h"

#include "cli/progress_line.h"
#include "home/home.h"

#include <string.h>
#include <unistd.h>

enum { ESCAPE = 0x1b };
enum verdict { SHOW, HIDE, UNDECIDED };

struct sink sink_of(FILE *file) {
    bool terminal = isatty(fileno(file));
    return (struct sink){.file = file, .terminal = terminal, .seen = terminal || ftello(file) < 0};
}

/* Colours end in 'm' and erasing the line in 'K'. */
static enum verdict judge_sequence(const char *held, size_t size) {
    char last = held[size - 1];
    if (size <= 2)
        return size == 1 || last == '[' ? UNDECIDED : HIDE;
    if (last >= ' ' && last <= '?')
        return UNDECIDED;
    bool plain = strspn(held + 2, "0123456789;:") == size - 3;
    return plain && (last == 'm' || last == 'K') ? SHOW : HIDE;
}

static enum verdict judge(const char *held, size_t size) {
    if (held[0] == ESCAPE)
        return judge_sequence(held, size);
    gunichar character = g_utf8_get_char_validated(held, (gssize)size);
    if (character == (gunichar)-2 && held[size - 1] != '\0')
        return UNDECIDED;
    if (!g_unichar_validate(character))
        return HIDE;
    return !g_unichar_iscntrl(character) || strchr("\n\r\t\b", held[0]) ? SHOW : HIDE;
}

static void write_to_terminal(struct sink *sink, char byte) {
    bool in_character = sink->held_size > 0 && sink->held[0] != ESCAPE;
    if (in_character && (byte & 0xc0) != 0x80) {
        fputc('?', sink->file);
        sink->held_size = 0;
    }
    sink->held[sink->held_size++] = byte;
    sink->held[sink->held_size] = '\0';
    enum verdict verdict = judge(sink->held, sink->held_size);
    if (verdict == UNDECIDED && sink->held_size < sizeof sink->held - 1)
        return;
    sink->coloured |= verdict == SHOW && sink->held[0] == ESCAPE;
    if (verdict == SHOW)
        fwrite(sink->held, 1, sink->held_size, sink->file);
    else if (sink->held[0] != ESCAPE)
        fputc('?', sink->file);
    sink->held_size = 0;
}

bool sink_write(struct sink *sink, const char *bytes, size_t size, GError **error) {
    sink->taken += size;
    if (sink->seen && size > 0) {
        progress_line_erase();
        progress_line_set_covered(bytes[size - 1] != '\n');
    }
    if (!sink->terminal)
        fwrite(bytes, 1, size, sink->file);
    for (size_t i = 0; sink->terminal && i < size; i++)
        write_to_terminal(sink, bytes[i]);
    return (fflush(sink->file) == 0 && !ferror(sink->file)) ||
           fail_with_errno(error, "cannot write the output");
}

void sink_reset(struct sink *sink) {
    if (sink->coloured) {
        fputs("\033[0m", sink->file);
        fflush(sink->file);
    }
    *sink = (struct sink){.file = sink->file, .terminal = sink->terminal, .seen = sink->seen};
}
