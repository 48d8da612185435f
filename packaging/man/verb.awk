# Turns each verb's help into roff. The lists that have a heading come last, and once.

function put(line) {
    if (list == "") print line
    else if (!(list in is_done)) lists[list] = lists[list] line "\n"
}

function plain(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    gsub(/'/, "\\(aq", text)
    while (sub(/`/, "\\fB", text)) sub(/`/, "\\fR", text)
    return "\\&" text
}

function end_block() {
    if (is_verbatim) print ".fi\n.RE"
    if (list != "") is_done[list] = 1
    list = ""
    is_verbatim = is_in_paragraph = 0
}

function start_list(heading, pointer) {
    print ".PP\n" pointer " \\fB" heading "\\fR below."
    list = heading
}

{ text = $0; sub(/^ +/, "", text) }

/^Verb: / { end_block(); print ".SS " $2; next }
/^$/ { end_block(); next }
/^To select a part:/ { start_list("SELECTING A PART", "It also takes the options under"); next }
/^Settings, with/ { start_list("SETTINGS", "The keys are under"); next }
/^Examples?:/ { print ".PP\n" $0 "\n.RS\n.nf"; is_verbatim = 1; next }
/^Usage: |^ +opscope / && !is_verbatim {
    sub(/^Usage: /, "", text)
    print "\\fB" plain(text) "\\fR\n.br"
    next
}
is_verbatim { print plain(text); next }

# An option or a setting, and after a wide gap the start of what it does.
/^  [-a-z]|^      -/ {
    gap = match(text, /  +/)
    put(".TP\n\\fB" plain(gap ? substr(text, 1, gap - 1) : text) "\\fR")
    if (gap) put(plain(substr(text, gap + RLENGTH)))
    is_in_paragraph = 0
    next
}
/^ / { put(plain(text)); next }

{
    if (list != "") end_block()
    if (!is_in_paragraph) print ".PP"
    is_in_paragraph = 1
    print plain(text)
}

END {
    end_block()
    printf ".SH SELECTING A PART\n%s", lists["SELECTING A PART"]
    printf ".SH SETTINGS\nEach is shown with its default.\n%s", lists["SETTINGS"]
}
