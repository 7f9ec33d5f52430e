# awk -f summary.awk targets.txt RESULTS
# Prints each figure's median and range over the rounds, then each target. A ratio is the median
# of the ratios within each round, since the machine's speed drifts between rounds.

function sort(values, count,    i, j, value) {
    for (i = 2; i <= count; i++) {
        value = values[i]
        for (j = i; j > 1 && values[j - 1] > value; j--)
            values[j] = values[j - 1]
        values[j] = value
    }
}

# Sets MEDIAN, LOW and HIGH of a series, divided by another if one is given. Returns the number
# of rounds that had the figures.
function summarise(series, divisor,    r, count, values) {
    count = 0
    for (r = 0; r <= round; r++) {
        if (!((series, r) in figure))
            continue
        if (!divisor)
            values[++count] = figure[series, r]
        else if ((divisor, r) in figure && figure[divisor, r] > 0)
            values[++count] = figure[series, r] / figure[divisor, r]
    }
    sort(values, count)
    MEDIAN = (values[int((count + 1) / 2)] + values[int(count / 2) + 1]) / 2
    LOW = values[1]
    HIGH = values[count]
    return count
}

function best_peer(name, measure, pattern,    s, best, sign) {
    sign = measure ~ /\/s$/ ? 1 : -1
    for (s = 1; s <= series_count; s++)
        if (workload[s] == name && unit[s] == measure && peer[s] ~ pattern &&
            (!best || sign * median[s] > sign * median[best]))
            best = s
    return best
}

function print_figure(s,    count, scale) {
    count = summarise(s)
    median[s] = MEDIAN
    scale = unit[s] ~ /^(tasks|ops)\/s$/ && MEDIAN >= 1e5 ? 1e6 : 1
    printf "%-19s %-18s %10.2f %-12s %.2f..%.2f n=%d\n", workload[s], peer[s], MEDIAN / scale,
           (scale > 1 ? "M" : "") unit[s], LOW / scale, HIGH / scale, count
}

function print_target(s, against, relation, bound,    rival, met) {
    rival = against == "-" ? 0 : best_peer(workload[s], unit[s], against)
    printf "%-19s %-18s %-12s ", workload[s], peer[s], unit[s]
    if ((against != "-" && !rival) || !summarise(s, rival)) {
        print "no peer was measured"
        return
    }
    met = relation == ">=" ? MEDIAN >= bound : MEDIAN <= bound
    printf "%8.3f %-14s %s %-5s %-6s (%.2f..%.2f)\n", MEDIAN, rival ? "x " peer[rival] : "",
           relation, bound, met ? "met" : "MISSED", LOW, HIGH
}

BEGIN { round = 0 }

/^#/ || !NF { next }

NR == FNR { target[++target_count] = $0; next }

$1 == "round" { round = $2 + 0; next }

NF == 4 {
    if (!(($1, $2, $4) in series_of)) {
        series_of[$1, $2, $4] = ++series_count
        workload[series_count] = $1
        peer[series_count] = $2
        unit[series_count] = $4
    }
    figure[series_of[$1, $2, $4], round] = $3 + 0
}

END {
    print "Medians"
    for (s = 1; s <= series_count; s++)
        print_figure(s)
    print "\nTargets"
    for (t = 1; t <= target_count; t++) {
        split(target[t], field)
        for (s = 1; s <= series_count; s++)
            if (workload[s] == field[1] && unit[s] == field[2] && peer[s] ~ (field[6] ? field[6] : "^tpool"))
                print_target(s, field[3], field[4], field[5] + 0)
    }
}
