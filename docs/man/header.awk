# Turns a C header into Markdown: its top-level comments become text, and the rest code.
# It starts at the first declaration, and "/* ---- Name ---- */" starts a section.

function end_code() {
    if (in_code)
        print "```\n"
    in_code = 0
}

BEGIN { print "# Reference\n" }

/^#(if|endif|include|pragma)|^#define [A-Z]+_H$|^extern "C"|^}$/ && !in_code { next }
/^$/ && !in_block { end_code(); next }

/^\/\* ---- / {
    in_comment = !/\*\/$/
    split($0, parts, / ?---- ?/)
    print "## " parts[2] "\n"
    next
}

/^\/\*/ || in_comment {
    end_code()
    in_comment = !sub(/ *\*\/$/, "")
    sub(/^(\/\*| \*) ?/, "")
    sub(/^  (- )?/, "- ")
    print $0 (in_comment ? "" : "\n")
    next
}

{
    if (!in_code)
        print "```"
    in_code = 1
    if (/\{$/ && /^[^ ]/)
        in_block = 1
    else if (/^}/)
        in_block = 0
    print
}

END { end_code() }
