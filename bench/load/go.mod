module brownout.example/load

go 1.26
