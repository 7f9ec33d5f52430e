# Reads a table of samples with a heading, and fails if a column has not levelled off.
# The first third is warm-up. The last third's mean may exceed the second's only by noise.
BEGIN {
    noise["memory_kb"] = 256
    noise["mapped_kb"] = 65536 # one malloc arena
    noise["descriptors"] = 8
    noise["threads"] = 3
    noise["processes"] = 3
    noise["state_kb"] = 256
    noise["zombies"] = 0
}

NR == 1 { columns = split($0, name); next }
{ for (c = 1; c <= columns; c++) sample[NR - 1, c] = $c }

function mean(c, third,    size, i, sum) {
    size = int((NR - 1) / 3)
    for (i = (third - 1) * size + 1; i <= third * size; i++) sum += sample[i, c]
    return sum / size
}

END {
    printf "%-12s %10s %10s %10s\n", "mean of", "1st third", "2nd", "3rd"
    for (c = 1; c <= columns; c++) {
        if (!(name[c] in noise)) continue
        grows = mean(c, 3) > mean(c, 2) + noise[name[c]]
        if (name[c] == "zombies") grows = mean(c, 1) + mean(c, 2) + mean(c, 3) > 0
        printf "%-12s %10.1f %10.1f %10.1f%s\n", name[c], mean(c, 1), mean(c, 2), mean(c, 3),
            grows ? "  FAIL" : ""
        failed += grows
    }
    exit failed > 0
}
