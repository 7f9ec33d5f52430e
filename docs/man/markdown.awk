# awk -v page=tpoold.8 -v version=V -f markdown.awk pages FILE.md...
# Turns the Markdown that docs/ uses into one page of scdoc. The first file's sections are the
# page's, and each further file is one more section. Pictures are left out.

function file_name(path) {
    sub(/.*\//, "", path)
    return path
}

function reference(name) {
    return "*" substr(name, 1, length(name) - 2) "*(" substr(name, length(name)) ")"
}

# `marks` is a bracket expression of the characters to escape.
function escape(text, marks,    out) {
    for (out = ""; match(text, marks); text = substr(text, RSTART + 1))
        out = out substr(text, 1, RSTART - 1) "\\" substr(text, RSTART, 1)
    return out text
}

function plain(text) {
    return escape(text, "[\\\\*_]")
}

function link(label, target,    home) {
    sub(/#.*/, "", target)
    home = page_of[file_name(target)]
    if (target !~ /\.md$/ || home == page)
        return inline(label)
    home = home ? reference(home) : "_" target "_ in tpoold's documentation"
    return label == target ? home : inline(label) " (" home ")"
}

function inline(text,    out, before, span, middle) {
    out = ""
    while (match(text, /`[^`]+`|\*\*[^*]+\*\*|\*[a-z][a-z -]*\*|\[[^]]+\]\([^)]+\)/)) {
        before = substr(text, 1, RSTART - 1)
        span = substr(text, RSTART + 1, RLENGTH - 2)
        middle = substr(text, RSTART, 2)
        text = substr(text, RSTART + RLENGTH)
        out = out plain(before) # only now, since it changes RSTART
        if (middle ~ /^`/)
            out = out "*" plain(span) "*"
        else if (middle == "**") {
            gsub(/^\*|`|\*$/, "", span)
            out = out "*" plain(span) "*"
        } else if (middle ~ /^\*/)
            out = out "_" span "_"
        else {
            middle = index(span, "](")
            out = out link(substr(span, 1, middle - 1), substr(span, middle + 2))
        }
    }
    out = out plain(text)
    return (out ~ /^[]#;|[-]/ ? "\\" : "") out
}

function heading(level, text) {
    gsub(/`/, "", text)
    if (files == 1 && level == 1)
        text = "Description"
    else if (files == 1)
        level--
    if (level == 1)
        print "# " toupper(text) "\n"
    else
        print (level == 2 ? "## " text : "_" plain(text) "_") "\n"
}

function cells(row, into,    count, i) {
    gsub(/\\\|/, "\001", row)
    count = split(substr(row, 2, length(row) - 2), into, "|")
    for (i = 1; i <= count; i++) {
        gsub(/^ +| +$/, "", into[i])
        gsub(/\001/, "|", into[i])
    }
    return count
}

# Prose does not fit a terminal in columns, so a row is a term with its other cells beneath it.
function table_row(row,    cell, count, i, body) {
    count = cells(row, cell)
    if (cell[1] != "")
        term = inline(cell[1])
    body = ""
    for (i = 2; i <= count; i++) {
        if (cell[i] == "")
            continue
        if (column[i] == "Default")
            default_text = " (default: " inline(cell[i]) ")"
        else if (count == 2 || column[i] ~ /^(Meaning|Effect|When)$/)
            body = body "++\n" inline(cell[i])
        else
            body = body "++\n" inline(column[i] ": " cell[i])
    }
    sub(/default: required/, "required", default_text)
    print term default_text (body == "" ? "" : "\n\t" substr(body, 4)) "\n"
    default_text = ""
}

function table_head(row) {
    if (cells(row, column) == 2 && column[2] !~ /^(|Meaning|Effect|Detail)$/)
        print "_" plain(column[1] " / " column[2]) "_\n"
}

function end_block() {
    if (text != "")
        print bullet inline(text) (bullet && $0 ~ /^(-|[0-9]+\.) / ? "" : "\n")
    if (indented)
        print "```\n"
    text = bullet = ""
    indented = rows = 0
}

NR == FNR {
    if (/^#/)
        next
    split($0, field, ": ")
    for (i = split(field[2], names, " "); i > 0; i--)
        page_of[names[i]] = field[1]
    if (field[1] == page)
        summary = field[3]
    else
        others = others (others ? ", " : "") reference(field[1])
    next
}

FNR == 1 {
    end_block()
    if (++files == 1) {
        name = substr(page, 1, length(page) - 2)
        print name "(" substr(page, length(page)) ") \"tpoold " version "\"\n"
        print "# NAME\n\n" name " - " summary "\n"
    }
}

/^```/ { end_block(); fenced = !fenced; print "```" (fenced ? "" : "\n"); next }
fenced { print escape($0, "[\\\\`]"); next }

/^    / && text == "" {
    if (!indented++)
        print "```"
    print escape(substr($0, 5), "[\\\\`]")
    next
}

/^$/ || /^!\[/ { end_block(); next }
/^#+ / { end_block(); heading(length($1), substr($0, length($1) + 2)); next }
/^\|/ { if (++rows == 1) table_head($0); else if (rows > 2) table_row($0); next }

/^(-|[0-9]+\.) / && (text ~ /(^|:)$/ || bullet) {
    end_block()
    bullet = /^-/ ? "- " : ". "
    text = substr($0, length($1) + 2)
    next
}

bullet && !/^ / { end_block() }

{
    sub(/^ +/, "")
    text = text (text == "" ? "" : " ") $0
}

END {
    $0 = ""
    end_block()
    print "# SEE ALSO\n\n" others
}
