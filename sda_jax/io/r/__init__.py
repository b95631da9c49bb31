"""R's data files, with the classes of RSDA, dataSDA, HistDAWass and MAINT.Data."""
