// Text and figures as a page shows them.
#pragma once

#include <stdio.h>

#include "base/text.h"

// All that comes from a user passes through this. It is safe in an element and in an attribute.
const char *markup_escape(Arena *arena, const char *text);

// Opens a section with a heading. The title is markup, and so is the note, which may be empty.
void markup_card(FILE *out, const char *id, const char *title, const char *note);
#define MARKUP_CARD_START "<section id=\"%s\">"
#define MARKUP_CARD_END "</section>\n"

// NaN gives a dash.
ShortText markup_number(double value);  // "0.4120", "12,346"
ShortText markup_percent(double share); // "88.21%"
ShortText markup_rounded(double count); // "912", "2.62M"
ShortText markup_duration(double seconds);
