// The smallest client of `--stack exec:`. It steers at the route and holds 6 m/s. A real one would use a JSON library.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <string>

// The number after "key":, sought from a place in the line.
static double number(const std::string& line, const std::string& key, size_t from = 0) {
    return std::atof(line.c_str() + line.find("\"" + key + "\":", from) + key.size() + 3);
}

int main() {
    for (std::string line; std::getline(std::cin, line);) {
        const std::string type = line.substr(9, line.find('"', 9) - 9);  // a request starts {"type":"
        if (type == "close") break;
        if (type == "hello") {
            std::puts(R"({"type":"hello","protocol":1,"map":false})");
        } else if (type == "step") {
            const size_t ego = line.find("\"ego\":");
            size_t point = line.find("\"route\":") + 9;
            for (int n = 0; n < 5 && line[line.find(']', point) + 1] == ','; ++n) point = line.find('[', point + 1);
            double x, y;
            std::sscanf(line.substr(point, 64).c_str(), "[%lf,%lf", &x, &y);
            const double dx = x - number(line, "x", ego), dy = y - number(line, "y", ego);
            const double bearing = std::atan2(dy, dx) - number(line, "heading", ego);
            const double steer = std::atan2(2 * number(line, "wheelbase", ego) * std::sin(bearing), std::hypot(dx, dy));
            std::printf("{\"type\":\"control\",\"tick\":%.0f,\"accel\":%.17g,\"steer\":%.17g}\n", number(line, "tick"),
                        6.0 - number(line, "speed", ego), steer);
        } else {
            std::puts(R"({"type":"ready"})");
        }
        std::fflush(stdout);
    }
}
