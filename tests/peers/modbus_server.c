/* A libmodbus TCP server on loopback, as an independent peer for the tests.
 *
 *     modbus_server PORT [ROWS_FILE COLUMNS]
 *     modbus_server /dev/SERIAL        (RTU, as units 1 and 2; unit 2's registers are each one higher)
 *
 * Each table has 1000 entries, or as many as a row needs.
 * With a file of native doubles, every request for holding register 0 first loads the
 * next row into the holding registers as big-endian float64, and prints "<ms since 1970> <row>".
 * Lines on standard input set entries: "<h|i|c|d> ADDRESS VALUE".
 */
#include <modbus.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

static void load_row(FILE *rows, int columns, uint16_t *registers) {
    static long served;
    struct timeval now;
    for (int column = 0; column < columns; column++) {
        uint64_t bits;
        if (fread(&bits, sizeof bits, 1, rows) != 1) return;
        for (int word = 0; word < 4; word++) registers[4 * column + word] = bits >> (48 - 16 * word);
    }
    gettimeofday(&now, NULL);
    printf("%lld %ld\n", now.tv_sec * 1000LL + now.tv_usec / 1000, served++);
}

static int obey(modbus_mapping_t *map) {
    char line[100], table[8];
    int address;
    double value;
    if (!fgets(line, sizeof line, stdin) || sscanf(line, "%7s %d %lf", table, &address, &value) != 3) return 0;
    if (!strcmp(table, "h")) map->tab_registers[address] = value;
    if (!strcmp(table, "i")) map->tab_input_registers[address] = value;
    if (!strcmp(table, "c")) map->tab_bits[address] = value;
    if (!strcmp(table, "d")) map->tab_input_bits[address] = value;
    puts("set");
    return 1;
}

static int serve_line(const char *device) {
    modbus_t *context = modbus_new_rtu(device, 19200, 'N', 8, 1);
    modbus_mapping_t *map = modbus_mapping_new(1000, 1000, 1000, 1000), *other = modbus_mapping_new(0, 0, 1000, 0);
    fd_set ready;
    if (modbus_connect(context)) return 1;
    int line = modbus_get_socket(context);
    puts("listening");
    for (;;) {
        uint8_t request[8];  /* reads only; libmodbus itself listens as one unit, so the frame is taken in here */
        FD_ZERO(&ready);
        FD_SET(STDIN_FILENO, &ready);
        FD_SET(line, &ready);
        select(line + 1, &ready, NULL, NULL, NULL);
        if (FD_ISSET(STDIN_FILENO, &ready) && !obey(map)) return 0;
        if (!FD_ISSET(line, &ready)) continue;
        if (read(line, request, sizeof request) != sizeof request) return 1;
        for (int i = 0; i < 1000; i++) other->tab_registers[i] = map->tab_registers[i] + 1;
        if (request[0] < 3) modbus_reply(context, request, sizeof request, request[0] == 1 ? map : other);
    }
}

int main(int argc, char **argv) {
    setbuf(stdin, NULL);
    setbuf(stdout, NULL);
    if (argv[1][0] == '/') return serve_line(argv[1]);
    modbus_t *context = modbus_new_tcp("127.0.0.1", atoi(argv[1]));
    int needed = argc > 3 ? 4 * atoi(argv[3]) : 0;
    modbus_mapping_t *map = modbus_mapping_new(1000, 1000, needed > 1000 ? needed : 1000, 1000);
    FILE *rows = argc > 3 ? fopen(argv[2], "rb") : NULL;
    int listener = modbus_tcp_listen(context, 5);
    fd_set open, ready;
    if (listener < 0) return 1;
    FD_ZERO(&open);
    FD_SET(STDIN_FILENO, &open);
    FD_SET(listener, &open);
    puts("listening");
    while (ready = open, select(FD_SETSIZE, &ready, NULL, NULL, NULL) > 0) {
        for (int fd = 0; fd < FD_SETSIZE; fd++) {
            uint8_t request[MODBUS_TCP_MAX_ADU_LENGTH];
            if (!FD_ISSET(fd, &ready)) continue;
            if (fd == STDIN_FILENO) {
                if (!obey(map)) return 0;
            } else if (fd == listener) {
                int client = accept(listener, NULL, NULL);
                FD_SET(client, &open);
            } else {
                modbus_set_socket(context, fd);
                int length = modbus_receive(context, request);
                if (length < 0) {
                    close(fd);
                    FD_CLR(fd, &open);
                    continue;
                }
                if (rows && request[7] == 3 && !request[8] && !request[9]) load_row(rows, atoi(argv[3]), map->tab_registers);
                modbus_reply(context, request, length, map);
            }
        }
    }
    return 1;
}
